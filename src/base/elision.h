/*
 * Leaving out the parts of a text that matter least. Each character has a rank. The lowest ranks go
 * until the rest fits, and an ellipsis stands in for each gap. So whatever the ranks are, nothing
 * is reordered or invented, and nothing goes without a mark.
 */
#pragma once

#include "base/buffer.h"

struct elision {
	const char *text; /* It has been escaped. */
	size_t length;
	uint32_t *ranks; /* for each byte; a character has the rank of its first */
};

#define ORDER_BITS 24
#define LAST_ORDER ((1u << ORDER_BITS) - 1)

/* Of the parts that go at one @stage, which is below 255, the one with the lowest @at goes first.
 */
static inline uint32_t rank_from_start(unsigned stage, size_t at)
{
	return stage << ORDER_BITS | MIN(at, LAST_ORDER);
}

/* Here the one with the highest @at goes first. */
static inline uint32_t rank_from_end(unsigned stage, size_t at)
{
	return stage << ORDER_BITS | (LAST_ORDER - MIN(at, LAST_ORDER));
}

/*
 * Gives every character the highest rank, and returns true. If there is nothing to rank, because
 * @text fits in @width or memory is short, it appends @text to @out or fails @out, and returns
 * false.
 */
bool elision_begin(struct elision *elision, struct buffer *out, const char *text, size_t width);
void elision_deinit(struct elision *elision);

/* The bytes from @from up to @to go together at @rank, except for those that go earlier. */
void elide(struct elision *elision, size_t from, size_t to, uint32_t rank);
/* These two have the characters go one by one. */
void elide_from_end(struct elision *elision, size_t from, size_t to, unsigned stage);
void elide_from_middle(struct elision *elision, size_t from, size_t to, unsigned stage);
/* Has the directories go from each path among the words between @from and @to. */
void elide_directories(struct elision *elision, size_t from, size_t to, unsigned stage);

/* Appends as much as fits in @width columns, which is nothing if not even @ellipsis does. */
void elision_fit(const struct elision *elision, struct buffer *out, size_t width,
		 const char *ellipsis);
