#include "base/elision.h"

#include <ctype.h>

#include "base/text.h"

#define HIGHEST_RANK (UINT32_MAX - 1)

bool elision_begin(struct elision *elision, struct buffer *out, const char *text, size_t width)
{
	*elision = (struct elision){ .text = text, .length = strlen(text) };
	if (text_width(text) <= width) {
		buffer_puts(out, text);
		return false;
	}
	elision->ranks = calloc(elision->length, sizeof(*elision->ranks));
	if (!elision->ranks) {
		out->failed = true;
		return false;
	}
	for (size_t at = 0; at < elision->length; at++)
		elision->ranks[at] = HIGHEST_RANK;
	return true;
}

void elision_deinit(struct elision *elision)
{
	free(TAKE(elision->ranks));
}

void elide(struct elision *elision, size_t from, size_t to, uint32_t rank)
{
	assert(to <= elision->length);
	for (size_t at = from; at < to; at++)
		elision->ranks[at] = MIN(elision->ranks[at], rank);
}

void elide_from_end(struct elision *elision, size_t from, size_t to, unsigned stage)
{
	for (size_t at = from; at < to; at++)
		elide(elision, at, at + 1, rank_from_end(stage, at));
}

void elide_from_middle(struct elision *elision, size_t from, size_t to, unsigned stage)
{
	for (size_t at = from; at < to; at++)
		elide(elision, at, at + 1,
		      rank_from_end(stage, MIN(2 * (at - from), 2 * (to - at) - 1)));
}

/* A slash alone makes no path, as in 10.0.0.0/8, 2024/11/05 or the rest of a URL. */
static bool is_path(const char *start, const char *last_slash, const char *end)
{
	const char *dot = memrchr(last_slash, '.', end - last_slash);

	if (starts_with(start, "//"))
		return false;
	return strchr("/.~", *start) || (dot && dot + 1 < end && isalpha((uint8_t)dot[1]));
}

void elide_directories(struct elision *elision, size_t from, size_t to, unsigned stage)
{
	for (size_t end; from < to; from = end + 1) {
		const char *start = elision->text + from;

		end = from + strcspn(start, " =:,");
		end = MIN(end, to);

		const char *slash = end > from ? memrchr(start, '/', end - from - 1) : NULL;

		if (slash && *start != '-' && is_path(start, slash, elision->text + end))
			elide(elision, from, slash - elision->text, rank_from_start(stage, from));
	}
}

/* Steps over the characters from @at on that all go, or all stay, and returns their width. */
static size_t step_over_run(const struct elision *elision, size_t *at, uint32_t lowest_kept)
{
	bool stays = elision->ranks[*at] >= lowest_kept;
	size_t width = 0;

	while (*at < elision->length) {
		const char *next = elision->text + *at;
		size_t columns = (uint8_t)*next < 0x80 ? (next++, 1) : text_step(&next);

		/* An accent takes no column, and shares the fate of its letter. */
		if (columns && (elision->ranks[*at] >= lowest_kept) != stays)
			break;
		width += columns;
		*at = next - elision->text;
	}
	return width;
}

/* Returns the width of what is left, and appends that unless @out is NULL. */
static size_t render(const struct elision *elision, uint32_t lowest_kept, const char *ellipsis,
		     struct buffer *out)
{
	size_t mark = text_width(ellipsis), total = 0;

	for (size_t at = 0; at < elision->length;) {
		size_t start = at, width = step_over_run(elision, &at, lowest_kept);
		bool goes = elision->ranks[start] < lowest_kept && width > mark;

		total += goes ? mark : width;
		if (out && goes)
			buffer_puts(out, ellipsis);
		else if (out)
			buffer_add(out, elision->text + start, at - start);
	}
	return total;
}

void elision_fit(const struct elision *elision, struct buffer *out, size_t width,
		 const char *ellipsis)
{
	uint32_t low = 0, high = HIGHEST_RANK + 1;

	if (width < text_width(ellipsis))
		return;
	/* A part stays if its mark would save nothing, so leaving out more never widens the text.
	 */
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (render(elision, middle, ellipsis, NULL) <= width)
			high = middle;
		else
			low = middle + 1;
	}
	render(elision, low, ellipsis, out);
}
