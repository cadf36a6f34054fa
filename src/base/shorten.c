#include "base/shorten.h"

#include "base/elision.h"
#include "base/text.h"

void text_shorten_middle(struct buffer *out, const char *text, size_t width, const char *ellipsis)
{
	AUTO(elision_deinit) struct elision elision = {};

	if (!elision_begin(&elision, out, text, width))
		return;
	elide_from_middle(&elision, 0, elision.length, 0);
	elision_fit(&elision, out, width, ellipsis);
}

void text_shorten_end(struct buffer *out, const char *text, size_t width, const char *ellipsis)
{
	size_t mark = text_width(ellipsis);

	if (text_width(text) <= width) {
		buffer_puts(out, text);
	} else if (width >= mark) {
		buffer_add(out, text, text_prefix(text, width - mark));
		buffer_puts(out, ellipsis);
	}
}

/* The part that CUT_MARK stands for if @text is to have at most @size bytes; empty if it has. */
static struct text_span find_excess(const char *text, size_t size)
{
	size_t length = strlen(text), kept = size - strlen(CUT_MARK);

	assert(size >= strlen(CUT_MARK));
	if (length <= size)
		return (struct text_span){ length, length };

	struct text_span excess = { text_boundary(text, kept - kept / 2), length - kept / 2 };

	while (is_continuation_byte(text[excess.to]))
		excess.to++;
	return excess;
}

void text_abridge(struct buffer *out, const char *text, size_t size)
{
	struct text_span excess = find_excess(text, size);

	buffer_add(out, text, excess.from);
	buffer_puts(out, excess.from < excess.to ? CUT_MARK : "");
	buffer_puts(out, text + excess.to);
}

struct sentence text_abridged(const char *text, size_t size)
{
	struct text_span excess = find_excess(text, size);

	return format_sentence("%.*s%s%s", (int)excess.from, text,
			       excess.from < excess.to ? CUT_MARK : "", text + excess.to);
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
