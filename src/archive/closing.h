/*
 * Closing a segment appends its sums and its summary. About once an hour it also appends the sums
 * of all segments since the last time, so that a week can be read from a few of those.
 */
#pragma once

#include "archive/folder.h"

struct closed_segment {
	struct segment_head head;
	struct sums_place sums;
};

/* The segments in a row whose sums are yet to be added up. All zeroes is empty. */
struct segment_group {
	VECTOR(struct closed_segment) segments;
	uint64_t end; /* of the last one, by the wall clock */
	size_t events;
};

void segment_group_deinit(struct segment_group *group);

/*
 * Closes the segment that @folder has appended to last. It reads that again, which takes a while. A
 * failure leaves it as a killed recorder would.
 */
MUST_CHECK struct error *close_segment(struct folder *folder, struct segment_head head,
				       const struct buffer *summary, struct segment_group *group);
