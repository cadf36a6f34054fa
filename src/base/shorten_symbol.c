/*
 * Ranks the parts of a function's name. One grammar serves all languages:
 *
 *     [return type] scope::scope<arguments>.own_name<arguments>(parameters).closure [notes]
 *
 * A name that it misreads loses the wrong parts, but these are marked like any others.
 */
#include <ctype.h>

#include "base/elision.h"
#include "base/shorten.h"
#include "base/text.h"

#define DEEPEST_KEPT 6
/* A note such as " (inlined)" outlasts the outer scopes with this many bytes. */
#define NOTE_LENGTH 12
/* With less room, the start of a name tells more than a little of both its ends. */
#define ROOM_FOR_BOTH_ENDS 16

/* The parts, in the order in which they go. */
enum stage {
	STAGE_NOISE, /* return types, import paths, ABI tags and the compiler's suffixes */
	STAGE_TRAIT,
	STAGE_DEEPEST_ARGUMENTS, /* Each level of nesting has a stage. */
	STAGE_ARGUMENTS = STAGE_DEEPEST_ARGUMENTS + DEEPEST_KEPT,
	STAGE_QUALIFIERS,
	STAGE_PARAMETERS,
	STAGE_OUTER_SCOPES,
	STAGE_NOTES,
	STAGE_BRACKETS,
	STAGE_TYPE,
	STAGE_CLOSURE,
	STAGE_FAR_DIFFERENCE, /* Only a name with rivals has this stage and the next three. */
	STAGE_END_OF_OWN_NAME,
	STAGE_NEAR_DIFFERENCE,
	STAGE_ENDING,
	STAGE_OWN_NAME,
	STAGE_OWN_DIFFERENCE,
};

struct symbol {
	const char *text;
	size_t length;
	/* For each byte, the offset after it; or after the operator or the brackets that it begins.
	 */
	uint32_t *next;
	size_t start, end; /* of the scopes and the name, without the return type and the notes */
	size_t type;	   /* where the scope before the own name begins */
	struct text_span own;
};

static void symbol_deinit(struct symbol *symbol)
{
	free(symbol->next);
}

static bool is_word_byte(char byte)
{
	return isalnum((uint8_t)byte) || byte == '_' || byte == '$' || (uint8_t)byte >= 0x80;
}

/* The length of a C++ operator's name at @at, up to the type that a conversion has; or 0. */
static size_t operator_at(const char *text, size_t at)
{
	const char *sign = text + at + strlen("operator");

	if (text[at] != 'o' || !starts_with(text + at, "operator") || is_word_byte(*sign) ||
	    (at && !strchr(": &<(", text[at - 1])))
		return 0;
	if (starts_with(sign, "()") || starts_with(sign, "[]"))
		return strlen("operator()");

	size_t length = operator_length(text + at);

	length += strspn(text + at + length, "+-*/%^&|~!=,\"");
	return length > strlen("operator") || *sign == ' ' ? length : 0;
}

/* The demangler writes one as (a)<(b). Empty parentheses are those of operator(). */
static bool is_comparison(const char *text, size_t at)
{
	return text[at] == '<' && at >= 2 && text[at - 1] == ')' && text[at - 2] != '(';
}

/*
 * An angle bracket may be a comparison or an arrow, so it pairs up only inside the other brackets.
 * While a bracket is open, its place in @next links to the one around it.
 */
static void pair_brackets(const char *text, uint32_t length, uint32_t *next)
{
	static const char opening[] = "<([{", closing[] = ">)]}";
	uint32_t open = length;

	for (uint32_t at = 0; at < length; at++)
		next[at] = at + 1;
	for (uint32_t at = 0; at < length; at++) {
		const char *closes = strchr(closing, text[at]);
		size_t name = starts_with(text + at, "->") ? 2 : operator_at(text, at);

		if (name) {
			next[at] = at + name;
			at += name - 1;
		} else if (strchr(opening, text[at]) && !is_comparison(text, at)) {
			next[at] = TAKE_OR(open, at);
		} else if (closes) {
			while (*closes != '>' && open < length && text[open] == '<')
				open = TAKE_OR(next[open], open + 1);
			if (open < length && text[open] == opening[closes - closing])
				open = TAKE_OR(next[open], at + 1);
		}
	}
	while (open < length)
		open = TAKE_OR(next[open], open + 1);
}

static bool is_group(const struct symbol *symbol, size_t at)
{
	return at < symbol->length && strchr("<([{", symbol->text[at]) && symbol->next[at] > at + 1;
}

/* The length of what divides two scopes at @at, or 0. Rust's ::<T> gives arguments to one. */
static size_t separator_at(const struct symbol *symbol, size_t at)
{
	const char *text = symbol->text + at;

	if (starts_with(text, "::"))
		return text[2] != '<' || starts_with(text + 2, "<impl ") ? 2 : 0;
	return text[0] && text[1] && strchr("./#\\", text[0]) && !starts_with(text, "\\x");
}

static size_t skip_qualifiers(const char *text, size_t at)
{
	for (;;) {
		size_t length = text[at] == ' ' ? 1 + strcspn(text + at + 1, " :") : 0;

		if (!starts_with_any(text + at, WORDS(" const", " volatile", " &")))
			return at;
		at += length;
	}
}

/* A part is one scope, or the function itself, with its arguments and parameters. */
struct part {
	size_t start, name_end, end;
	bool has_parameters;
};

static struct part part_at(const struct symbol *symbol, size_t start)
{
	const char *text = symbol->text;
	struct part part = { .start = start };
	size_t at = start;

	if (at < symbol->length && operator_at(text, at)) {
		at = symbol->next[at];
		/* The name of a conversion, or of operator new, goes on up to the parameters. */
		if (text[at] == ' ' && text[at + 1] != '<')
			while (text[at] && text[at] != '(' && !starts_with(text + at, "[abi:"))
				at = symbol->next[at];
		part.name_end = at;
		at += starts_with(text + at, " <");
	}
	while (text[at] && text[at] != ' ' && !separator_at(symbol, at)) {
		bool is_attached =
			at > start && (is_group(symbol, at) || starts_with(text + at, "::"));

		if (is_attached && !part.name_end)
			part.name_end = at;
		part.has_parameters |= is_attached && text[at] == '(';
		at = symbol->next[at];
	}
	part.name_end = part.name_end ?: at;
	part.end = part.has_parameters ? skip_qualifiers(text, at) : at;
	return part;
}

/* Moves to the next part, unless the name ends with this one. */
static bool next_part(const struct symbol *symbol, struct part *part)
{
	size_t separator = separator_at(symbol, part->end);

	if (separator)
		*part = part_at(symbol, part->end + separator);
	return separator;
}

/* Whether the name of @part is one of @words, with or without a number after it. */
static bool is_numbered(const struct symbol *symbol, struct part part, const char *const *words)
{
	size_t end = part.name_end;

	while (end > part.start && isdigit((uint8_t)symbol->text[end - 1]))
		end--;
	for (; *words; words++)
		if (strlen(*words) == end - part.start &&
		    starts_with(symbol->text + part.start, *words))
			return true;
	return false;
}

static bool is_clone_suffix(const struct symbol *symbol, struct part part)
{
	return part.start && symbol->text[part.start - 1] == '.' && !part.has_parameters &&
	       is_numbered(
		       symbol, part,
		       WORDS("isra", "constprop", "part", "lto_priv", "llvm", "localalias", "abi"));
}

static bool is_lambda(const struct symbol *symbol, struct part part)
{
	return starts_with_any(symbol->text + part.start, WORDS("{", "$_", "'lambda"));
}

/* Such a part has no name of its own, and is known by the function that it is in. */
static bool is_nameless(const struct symbol *symbol, struct part part, struct part before)
{
	if (is_lambda(symbol, part) || is_clone_suffix(symbol, part))
		return true;
	if (is_lambda(symbol, before))
		return starts_with_any(symbol->text + part.start, WORDS("operator()", "_FUN("));
	if (symbol->text[part.start - 1] != '.' || part.has_parameters)
		return false;
	return is_numbered(symbol, part, WORDS("", "cold")) ||
	       (isdigit((uint8_t)symbol->text[part.name_end - 1]) &&
		is_numbered(symbol, part, WORDS("func", "gowrap", "deferwrap")));
}

/* The name is the first word that ends in parameters, or else the one after Ruby's "block in". */
static size_t find_start(const struct symbol *symbol)
{
	size_t start = 0;

	for (size_t word = 0; word < symbol->length;) {
		struct part part = part_at(symbol, word);

		while (next_part(symbol, &part))
			;
		if (part.has_parameters)
			return word;
		if (starts_with(symbol->text + word, "[or "))
			break;
		if (starts_with_any(symbol->text + part.end, WORDS(" in ", " for ")))
			start = strchr(symbol->text + part.end + 1, ' ') + 1 - symbol->text;
		word = part.end + 1;
	}
	return start;
}

static bool symbol_parse(struct symbol *symbol, const char *text)
{
	*symbol = (struct symbol){ .text = text, .length = strlen(text) };
	symbol->next = calloc(symbol->length + 1, sizeof(*symbol->next));
	if (!symbol->next)
		return false;
	pair_brackets(text, symbol->length, symbol->next);
	symbol->type = symbol->start = find_start(symbol);

	struct part part = part_at(symbol, symbol->start);

	symbol->own = (struct text_span){ part.start, part.name_end };
	for (struct part before = part; next_part(symbol, &part); before = part) {
		if (part.name_end == part.start || is_nameless(symbol, part, before))
			continue;
		symbol->type = is_lambda(symbol, before) ? symbol->own.from : before.start;
		symbol->own = (struct text_span){ part.start, part.name_end };
	}
	symbol->end = part.end;
	/* A file's name with an offset has no scopes. */
	if (strstr(text, "+0x") && !strpbrk(text, "(<")) {
		symbol->type = symbol->start;
		symbol->own = (struct text_span){ symbol->start, symbol->end };
	}
	return true;
}

/* Has the arguments in the brackets at @open go one by one, the last and the innermost first. */
static void rank_arguments(const struct symbol *symbol, struct elision *elision, size_t open,
			   unsigned stage)
{
	size_t close = symbol->next[open] - 1, argument = open + 1;
	unsigned inner = MIN(stage, STAGE_ARGUMENTS) - 1;

	for (size_t at = argument; at < close; at = symbol->next[at]) {
		if (is_group(symbol, at) && inner >= STAGE_DEEPEST_ARGUMENTS)
			rank_arguments(symbol, elision, at, inner);
		if (symbol->text[at] == ',') {
			size_t end = at + 1 + (symbol->text[at + 1] == ' ');

			elide(elision, argument, end, rank_from_end(stage, argument));
			argument = end;
		}
	}
	elide(elision, argument, close, rank_from_end(stage, argument));
}

/* Ranks the brackets between @from and @to that follow a name. */
static void rank_groups(const struct symbol *symbol, struct elision *elision, size_t from,
			size_t to)
{
	for (size_t at = from; at < to; at = symbol->next[at]) {
		const char *text = symbol->text + at;

		if (at == from || !is_group(symbol, at) || starts_with(text, "[]"))
			continue;
		rank_arguments(symbol, elision, at,
			       *text == '(' ? STAGE_PARAMETERS : STAGE_ARGUMENTS);
		elide(elision, at, symbol->next[at],
		      rank_from_start(starts_with(text, "[abi:") ? STAGE_NOISE : STAGE_BRACKETS,
				      at));
	}
}

/* Rust's <scope::Type as Trait> is known by its type. */
static void rank_trait(const struct symbol *symbol, struct elision *elision, size_t open)
{
	size_t close = symbol->next[open] - 1, scope = open + 1, at = scope;

	for (; at < close && !starts_with(symbol->text + at, " as "); at = symbol->next[at]) {
		if (!starts_with(symbol->text + at, "::"))
			continue;
		elide(elision, scope, at + 2, rank_from_start(STAGE_OUTER_SCOPES, scope));
		scope = at + 2;
	}
	elide(elision, at, close, rank_from_start(STAGE_TRAIT, at));
	if (scope > open + 1 || at < close) {
		elide(elision, open, open + 1, rank_from_start(STAGE_BRACKETS, open));
		elide(elision, close, close + 1, rank_from_start(STAGE_BRACKETS, open));
	}
}

/* @before is the part to the left, or @part itself if that is the first. */
static void rank_part(const struct symbol *symbol, struct elision *elision, struct part part,
		      struct part before)
{
	const char *text = symbol->text;
	size_t after = part.end + separator_at(symbol, part.end);

	/* Go's (*Type[T]), C++'s {lambda(int)#1} and Rust's <Type as Trait> are names in brackets.
	 */
	if (is_group(symbol, part.start))
		rank_groups(symbol, elision, part.start + 1, symbol->next[part.start] - 1);
	if (is_group(symbol, part.start) && text[part.start] == '<')
		rank_trait(symbol, elision, part.start);
	rank_groups(symbol, elision, part.start, part.end);
	if (part.has_parameters) {
		const char *close = memrchr(text + part.start, ')', part.end - part.start);

		if (close && close[1] == ' ')
			elide(elision, close + 1 - text, part.end,
			      rank_from_start(STAGE_QUALIFIERS, 0));
	}
	if (part.start < symbol->own.from) {
		elide(elision, part.start, after,
		      rank_from_start(part.start < symbol->type ? STAGE_OUTER_SCOPES : STAGE_TYPE,
				      part.start));
		if (starts_with(text + part.start, "(anonymous namespace)"))
			elide(elision, part.start, after, rank_from_start(STAGE_NOISE, after));
	} else if (part.start >= symbol->own.to && part.start > before.start) {
		bool is_call = is_lambda(symbol, before) && !is_lambda(symbol, part);

		elide(elision, before.end, part.end,
		      rank_from_end(is_call ? STAGE_QUALIFIERS : STAGE_CLOSURE, part.start));
	} else if (part.start == symbol->own.from) {
		elide(elision, symbol->own.to, MAX(part.end, symbol->own.to),
		      rank_from_start(STAGE_BRACKETS, symbol->own.to));
	}
}

static void rank_notes(const struct symbol *symbol, struct elision *elision)
{
	size_t at = symbol->end;

	while (starts_with(symbol->text + at, " [clone ") && is_group(symbol, at + 1)) {
		size_t end = symbol->next[at + 1];

		elide(elision, at, end, rank_from_end(STAGE_QUALIFIERS, at));
		at = end;
	}
	elide_directories(elision, at, symbol->length, STAGE_NOISE);
	if (symbol->length - at > NOTE_LENGTH)
		elide_from_end(elision, at + NOTE_LENGTH, symbol->length, STAGE_QUALIFIERS);
	elide(elision, at, symbol->length, rank_from_end(STAGE_NOTES, at));
}

static void rank_symbol(const struct symbol *symbol, struct elision *elision, size_t width)
{
	struct part part = part_at(symbol, symbol->start), before = part;
	size_t directory = symbol->start, suffix = symbol->end;

	elide(elision, 0, symbol->start, rank_from_start(STAGE_NOISE, 0));
	do {
		rank_part(symbol, elision, part, before);
		/* The directories of an import path go whole, though they have dots in them. */
		if (part.start < symbol->own.from && symbol->text[part.end] == '/') {
			elide(elision, directory, part.end + 1,
			      rank_from_start(STAGE_NOISE, part.end));
			directory = part.end + 1;
		}
		if (part.start > symbol->own.to && is_clone_suffix(symbol, part))
			suffix = MIN(suffix, before.end);
		before = part;
	} while (next_part(symbol, &part));
	/* The cold part of a function is other code, and no mere copy of it. */
	if (!strstr(symbol->text + suffix, ".cold"))
		elide(elision, suffix, symbol->end, rank_from_end(STAGE_NOISE, 0));
	rank_notes(symbol, elision);
	if (width >= ROOM_FOR_BOTH_ENDS && symbol->own.to == symbol->length)
		elide_from_middle(elision, symbol->own.from, symbol->own.to, STAGE_OWN_NAME);
	else
		elide_from_end(elision, symbol->own.from, symbol->own.to, STAGE_OWN_NAME);
}

/* The opposite of elide(): these bytes stay until @rank at least. */
static void keep(struct elision *elision, size_t from, size_t to, uint32_t rank)
{
	for (size_t at = from; at < to; at++)
		elision->ranks[at] = MAX(elision->ranks[at], rank);
}

/* Finds where the span @ours of @symbol first differs from the span @theirs of @rival. */
static bool find_difference(const struct symbol *symbol, struct text_span ours,
			    const struct symbol *rival, struct text_span theirs, size_t *at)
{
	while (ours.from < ours.to && theirs.from < theirs.to &&
	       symbol->text[ours.from] == rival->text[theirs.from]) {
		ours.from++;
		theirs.from++;
	}
	*at = ours.from;
	return ours.from < ours.to || theirs.from < theirs.to;
}

/* Before the own name room is short, so there an underscore ends a word. */
static bool continues_word(const struct symbol *symbol, size_t at)
{
	return is_word_byte(symbol->text[at]) &&
	       (at >= symbol->own.from || symbol->text[at] != '_');
}

/* The innermost brackets around @at; empty if there are none. */
static struct text_span brackets_around(const struct symbol *symbol, size_t at)
{
	for (size_t open = at; open--;)
		if (is_group(symbol, open) && symbol->next[open] > at)
			return (struct text_span){ open, symbol->next[open] };
	return (struct text_span){};
}

/*
 * Keeps the word at @at, or @room bytes of it. Alone it would be a stray fragment, so its brackets
 * or the separator after it stay too, and show whether it is an argument or a scope.
 */
static void keep_word(const struct symbol *symbol, struct elision *elision, size_t at, size_t room,
		      unsigned stage)
{
	size_t from = at, to = MIN(at + 1, symbol->length);
	struct text_span brackets = brackets_around(symbol, at);

	while (from && from != symbol->own.to && continues_word(symbol, from - 1) &&
	       to - from < room / 2)
		from--;
	while ((continues_word(symbol, to) || symbol->text[to] == ' ') && to - from < room)
		to++;

	uint32_t rank = rank_from_start(stage, at);

	keep(elision, from, to, rank);
	if (brackets.to) {
		keep(elision, brackets.from, brackets.from + 1, rank);
		keep(elision, brackets.to - 1, brackets.to, rank);
		to = brackets.to;
	}
	if (to >= symbol->own.from)
		return;
	/* Go has a parenthesis between the arguments of a type and the separator. */
	size_t separator = to + (symbol->text[to] == ')');

	keep(elision, to, separator + separator_at(symbol, separator), rank);
}

/*
 * Keeps what tells the name from @rival: a word of the own name if one does, or else one after it.
 * Failing both, it keeps one before it, and raises @nearest to the offset after its differing byte.
 */
static void keep_difference(const struct symbol *symbol, struct elision *elision,
			    const struct symbol *rival, size_t room, size_t *nearest)
{
	struct text_span ours = symbol->own, theirs = rival->own;
	size_t at;

	if (find_difference(symbol, ours, rival, theirs, &at)) {
		keep_word(symbol, elision, at, room, STAGE_OWN_DIFFERENCE);
	} else if (find_difference(symbol, (struct text_span){ ours.to, symbol->length }, rival,
				   (struct text_span){ theirs.to, rival->length }, &at)) {
		if (at < symbol->length)
			keep_word(symbol, elision, at, room, STAGE_ENDING);
	} else if (find_difference(symbol, (struct text_span){ 0, ours.from }, rival,
				   (struct text_span){ 0, theirs.from }, &at) &&
		   at < ours.from) {
		keep_word(symbol, elision, at, room, STAGE_FAR_DIFFERENCE);
		*nearest = MAX(*nearest, at + 1);
	}
}

/* Returns false if memory is short. */
static bool rank_apart(const struct symbol *symbol, struct elision *elision,
		       const char *const *rivals, size_t width)
{
	size_t room = width * 2 / 5, nearest = 0;

	/* Rivals have the own name in common, so a start of it is enough. */
	if (width >= ROOM_FOR_BOTH_ENDS)
		elide_from_end(elision, symbol->own.from + width / 3, symbol->own.to,
			       STAGE_END_OF_OWN_NAME);
	/* A short ending, such as .func1 or (long), also tells it from names that are no rivals. */
	if (symbol->end - symbol->own.to <= width / 3)
		keep(elision, symbol->own.to, symbol->end, rank_from_start(STAGE_ENDING, 0));
	for (; *rivals; rivals++) {
		AUTO(symbol_deinit) struct symbol rival = {};

		if (!symbol_parse(&rival, *rivals))
			return false;
		keep_difference(symbol, elision, &rival, room, &nearest);
	}
	if (nearest)
		keep_word(symbol, elision, nearest - 1, room, STAGE_NEAR_DIFFERENCE);
	return true;
}

void text_shorten_apart(struct buffer *out, const char *text, const char *const *rivals,
			size_t width, const char *ellipsis)
{
	AUTO(elision_deinit) struct elision elision = {};
	AUTO(symbol_deinit) struct symbol symbol = {};

	if (!elision_begin(&elision, out, text, width))
		return;
	if (!symbol_parse(&symbol, text)) {
		out->failed = true;
		return;
	}
	rank_symbol(&symbol, &elision, width);
	if (rivals && *rivals && !rank_apart(&symbol, &elision, rivals, width))
		out->failed = true;
	elision_fit(&elision, out, width, ellipsis);
}

void text_shorten(struct buffer *out, const char *text, size_t width, const char *ellipsis)
{
	text_shorten_apart(out, text, NULL, width, ellipsis);
}

struct text_span symbol_own_name(const char *text)
{
	AUTO(symbol_deinit) struct symbol symbol = {};

	return symbol_parse(&symbol, text) ? symbol.own : (struct text_span){};
}
