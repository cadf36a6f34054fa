#include "base/shorten.h"

#include "base/text.h"

/* Copies @text with the template arguments nested deeper than @keep replaced. Returns the depth. */
static size_t elide_templates(struct buffer *out, const char *text, size_t keep,
			      const char *ellipsis)
{
	size_t depth = 0, deepest = 0;

	while (*text) {
		size_t length = operator_length(text);
		bool opens = !length && *text == '<';

		if (!length && *text == '>' && depth)
			depth--;
		length = length ?: 1;
		if (depth <= keep)
			buffer_add(out, text, length);
		if (opens && depth++ == keep)
			buffer_puts(out, ellipsis);
		deepest = MAX(deepest, depth);
		text += length;
	}
	return depth ? 0 : deepest;
}

static void elide_middle(struct buffer *out, const char *text, size_t width, const char *ellipsis)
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

/* Where the parameters begin, or NULL. Also finds each "::" before them, outside brackets. */
static const char *find_parameters(const char *text, const char **scopes, size_t most,
				   size_t *count)
{
	size_t depth = 0;

	for (const char *at = text; *at; at += operator_length(at) ?: 1) {
		bool is_in_name = starts_with(at, "(anonymous ") || starts_with(at, "()::") ||
				  (at - text >= 8 && starts_with(at - 8, "operator("));

		if (*at == '(' && !depth && !is_in_name)
			return at;
		depth += !!strchr("<({[", *at);
		depth -= depth && strchr(">)}]", *at) && !operator_length(at);
		if (!depth && starts_with(at, "::") && *count < most)
			scopes[(*count)++] = at;
	}
	return NULL;
}

/* The function's own name is the last thing to go: first its scopes, then its parameters. */
static void elide_around_name(struct buffer *out, const char *text, size_t width,
			      const char *ellipsis)
{
	const char *scopes[16];
	size_t count = 0, mark = text_width(ellipsis);
	const char *parameters = find_parameters(text, scopes, ARRAY_SIZE(scopes), &count);

	if (text_width(text) <= width || width <= 4 * mark ||
	    !(count || parameters || strchr(text, '@'))) {
		elide_middle(out, text, width, ellipsis);
		return;
	}
	if (count) {
		buffer_puts(out, ellipsis);
		width -= mark;
		for (size_t i = 0; i < count && text_width(text) > width; i++)
			text = scopes[i] +
			       (i + 1 < count || text_width(scopes[i]) <= width ? 0 : 2);
	}

	size_t name = parameters ? text_width(text) - text_width(parameters) : text_width(text);

	if (text_width(text) <= width) {
		buffer_puts(out, text);
	} else if (parameters && name + mark + 2 <= width) {
		buffer_add(out, text, parameters - text);
		elide_middle(out, parameters, width - name, ellipsis);
	} else {
		buffer_add(out, text, text_prefix(text, width - mark));
		buffer_puts(out, ellipsis);
	}
}

void text_shorten(struct buffer *out, const char *text, size_t width, const char *ellipsis)
{
	enum { DEEPEST_KEPT = 6 };
	AUTO_BUFFER struct buffer shorter = {};
	const char *best = text;

	if (text_width(text) > width) {
		size_t depth = elide_templates(&shorter, text, SIZE_MAX, ellipsis);

		for (depth = MIN(depth, DEEPEST_KEPT); depth-- && text_width(best) > width;) {
			shorter.size = 0;
			elide_templates(&shorter, text, depth, ellipsis);
			best = buffer_text(&shorter);
		}
	}
	out->failed |= shorter.failed;
	elide_around_name(out, best, width, ellipsis);
}
