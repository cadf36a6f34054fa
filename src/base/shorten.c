#include "base/shorten.h"

#include "base/text.h"
#include "base/units.h"

#define DEEPEST_KEPT 6

/* A name in the course of being shortened. Each step makes @next from it. */
struct name {
	struct buffer text, next;
	const char *ellipsis;
};

static void name_deinit(struct name *name)
{
	buffer_deinit(&name->text);
	buffer_deinit(&name->next);
}

/* Replaces the part from @from up to @to, which both point into the text. */
static void replace(struct name *name, const char *from, const char *to, const char *with)
{
	name->next.size = 0;
	buffer_add(&name->next, name->text.data, from - name->text.data);
	buffer_puts(&name->next, with);
	buffer_puts(&name->next, to);
	name->next = TAKE_OR(name->text, name->next);
	buffer_text(&name->text);
}

/* Steps over one character, an operator's name, or all that a pair of brackets holds. */
static const char *step(const char *at)
{
	size_t depth = 0;

	do {
		size_t length = operator_length(at);

		depth += !length && strchr("<({[", *at);
		depth -= !length && depth && strchr(">)}]", *at);
		at += length ?: 1;
	} while (depth && *at);
	return at;
}

/* The end of the text if it has none. */
static const char *find_parameters(const char *text)
{
	const char *at = text;

	for (; *at; at = step(at)) {
		bool is_in_name = at == text || strchr(".:", at[-1]) ||
				  starts_with(step(at), "::") ||
				  (at - text >= 8 && starts_with(at - 8, "operator("));

		if (*at == '(' && !is_in_name)
			break;
	}
	return at;
}

static void drop_return_type(struct name *name)
{
	const char *text = name->text.data, *parameters = find_parameters(text), *start = text;

	for (const char *at = text; *parameters && at < parameters && !starts_with(at, "operator");
	     at = step(at))
		if (*at == ' ' && at + 1 < parameters)
			start = at + 1;
	replace(name, text, start, "");
}

/* Rust's <Type as Trait>::method is known by its type. */
static void drop_trait(struct name *name)
{
	const char *text = name->text.data, *end = *text == '<' ? step(text) : text, *at = text + 1;

	if (!starts_with(end, "::") || end == text)
		return;
	while (at < end - 1 && !starts_with(at, " as "))
		at = step(at);
	replace(name, MIN(at, end - 1), end, "");
	replace(name, name->text.data, name->text.data + 1, "");
}

static void elide_templates(struct name *name, size_t keep)
{
	const char *text = name->text.data;
	size_t depth = 0;

	name->next.size = 0;
	for (const char *at = text; *at;) {
		size_t length = operator_length(at);
		/* As in Python's <lambda> and Java's <init>, some brackets are a name themselves.
		 */
		bool opens = !length && *at == '<' && (depth || (at > text && at[-1] != '.'));

		depth -= !length && *at == '>' && depth;
		length = length ?: 1;
		if (depth <= keep)
			buffer_add(&name->next, at, length);
		if (opens && depth++ == keep)
			buffer_puts(&name->next, name->ellipsis);
		at += length;
	}
	if (!depth)
		name->next = TAKE_OR(name->text, name->next);
	buffer_text(&name->text);
}

static void drop_arguments(struct name *name)
{
	const char *parameters = find_parameters(name->text.data);

	if (*parameters && step(parameters) - parameters > 2 + (long)strlen(name->ellipsis) &&
	    step(parameters)[-1] == ')')
		replace(name, parameters + 1, step(parameters) - 1, name->ellipsis);
}

/* Takes away what is left of the parameters, and the marks of template arguments. */
static void drop_remnants(struct name *name)
{
	struct label mark = format_label("<%s>", name->ellipsis);

	replace(name, find_parameters(name->text.data), "", "");
	for (const char *at; (at = strstr(buffer_text(&name->text), mark.text));)
		replace(name, at, at + strlen(mark.text), "");
}

static void drop_clone_suffix(struct name *name)
{
	static const char *const marks[] = { " [clone ",   ".isra.", ".constprop.", ".part.",
					     ".lto_priv.", ".llvm.", ".localalias" };

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		const char *at = strstr(name->text.data, marks[i]);

		if (at && at > name->text.data)
			replace(name, at, "", "");
	}
}

/* Drops the outermost scope, unless fewer than @kept parts of the name would be left. */
static bool drop_scope(struct name *name, size_t kept)
{
	const char *text = name->text.data, *parameters = find_parameters(text), *second = NULL;
	size_t parts = 1;

	for (const char *at =
		     text + (starts_with(text, name->ellipsis) ? strlen(name->ellipsis) : 0);
	     at < parameters; at = step(at)) {
		size_t length = starts_with(at, "::") ? 2 : strchr("./", *at) != NULL;

		/* A file's name with an offset has no scopes, and neither has a cold part. */
		if (starts_with(at, "+0x"))
			return false;
		if (!length || !at[length] || !strcmp(at, ".cold"))
			continue;
		second = second ?: at + length;
		parts++;
		at += length - 1;
	}
	if (parts > kept)
		replace(name, text, second, name->ellipsis);
	return parts > kept;
}

void text_shorten_middle(struct buffer *out, const char *text, size_t width, const char *ellipsis)
{
	size_t left = text_width(text), mark = text_width(ellipsis);

	if (left <= width || width <= mark) {
		buffer_add(out, text, text_prefix(text, width));
		return;
	}

	size_t tail = (width - mark) / 2;

	buffer_add(out, text, text_prefix(text, width - mark - tail));
	buffer_puts(out, ellipsis);
	text += text_prefix(text, left - tail);
	/* A wide character may straddle the cut. */
	if (text_width(text) > tail)
		text += text_prefix(text, 2);
	buffer_puts(out, text);
}

static bool is_too_wide(const struct name *name, size_t width)
{
	return name->text.size && !name->text.failed && !name->next.failed &&
	       text_width(name->text.data) > width;
}

void text_shorten(struct buffer *out, const char *text, size_t width, const char *ellipsis)
{
	AUTO(name_deinit) struct name name = { .ellipsis = ellipsis };

	buffer_puts(&name.text, text);
	buffer_text(&name.text);
	if (is_too_wide(&name, width))
		drop_return_type(&name);
	if (is_too_wide(&name, width))
		drop_trait(&name);
	for (size_t keep = DEEPEST_KEPT; keep-- && is_too_wide(&name, width);)
		elide_templates(&name, keep);
	if (is_too_wide(&name, width))
		drop_arguments(&name);
	if (is_too_wide(&name, width))
		drop_clone_suffix(&name);
	while (is_too_wide(&name, width) && drop_scope(&name, 2))
		;
	if (is_too_wide(&name, width))
		drop_remnants(&name);
	if (is_too_wide(&name, width))
		drop_scope(&name, 1);
	out->failed |= name.text.failed || name.next.failed;
	text_shorten_middle(out, buffer_text(&name.text), width, ellipsis);
}

void text_shorten_apart(struct buffer *out, const char *text, const char *rival, size_t width,
			const char *ellipsis)
{
	size_t same = 0, start = out->size;

	while (text[same] && text[same] == rival[same])
		same++;
	while (same && !strchr(" ,(<:.&*", text[same - 1]))
		same--;

	size_t room = MIN(width * 2 / 5, text_width(text + same) + 1);

	if (room < 2) {
		text_shorten(out, text, width, ellipsis);
		return;
	}
	text_shorten(out, text, width - room, ellipsis);
	buffer_puts(out, "|");
	room = width - text_width(buffer_text(out) + MIN(start, out->size));
	buffer_add(out, text + same, text_prefix(text + same, room));
}

enum word_choice { ALL_WORDS, NO_OPTIONS, ONLY_FILES };

/* The first word, unless a space precedes it, is the program and stays. */
static void drop_from_words(struct buffer *out, const char *text, enum word_choice choice)
{
	out->size = 0;
	for (size_t length; *text; text += length) {
		length = strspn(text, " ");
		length += strcspn(text + length, " ");

		const char *word = text + strspn(text, " "),
			   *slash = memrchr(text, '/', length - 1);

		if (word > text &&
		    ((choice >= NO_OPTIONS && *word == '-') ||
		     (choice == ONLY_FILES &&
		      !memchr(word + 1, '.', saturating_sub(text + length - word, 1)))))
			continue;
		buffer_add(out, text, word - text);
		word = slash && *word != '-' ? slash + 1 : word;
		buffer_add(out, word, text + length - word);
	}
}

void text_shorten_command(struct buffer *out, const char *text, size_t width, const char *ellipsis)
{
	AUTO_BUFFER struct buffer shorter = {};
	size_t room = saturating_sub(width, text_width(ellipsis));

	if (text_width(text) <= width) {
		buffer_puts(out, text);
		return;
	}
	drop_from_words(&shorter, text, ALL_WORDS);
	if (text_width(buffer_text(&shorter)) > room)
		drop_from_words(&shorter, text, NO_OPTIONS);
	if (text_width(buffer_text(&shorter)) > room &&
	    strchr(buffer_text(&shorter) + strcspn(buffer_text(&shorter), " "), '.'))
		drop_from_words(&shorter, text, ONLY_FILES);
	buffer_add(out, buffer_text(&shorter), text_prefix(buffer_text(&shorter), room));
	buffer_puts(out, room ? ellipsis : "");
}

void symbol_for_reading(struct buffer *out, const char *symbol)
{
	/* The C library keeps these for old programs only, at the addresses of the names that
	 * people know. */
	static const char *const aliases[][2] = { { "cfree@", "free" },
						  { "llseek@", "lseek" },
						  { "pthread_yield@", "sched_yield" } };
	const char *version = strchr(symbol, '@');

	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++) {
		if (starts_with(symbol, aliases[i][0]) && !ends_with(symbol, "@plt")) {
			buffer_puts(out, aliases[i][1]);
			return;
		}
	}

	size_t length = version ? strspn(version, "@ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.") : 0;

	if (version == symbol || length < 3 || !strchr(" ", version[length]))
		length = 0;
	buffer_add(out, symbol, length ? (size_t)(version - symbol) : strlen(symbol));
	buffer_puts(out, length ? version + length : "");
}
