/* How much of an event there was in each slice of the whole history. Idle time is left out. */
#pragma once

#include "query/scan.h"

struct timeline_point {
	uint64_t start;
	uint64_t period_so_far; /* of this slice and all before it */
};

/* All zeroes is empty. */
struct timeline {
	VECTOR(struct timeline_point) points;
	struct time_range range;
	uint64_t step; /* that each point covers, if that is more than a slice */
	bool is_of_waits;
};

/* From the step at @start on, each has so much more; and that one alone has @once more. */
struct timeline_change {
	uint64_t start;
	uint64_t once, each; /* modulo 2^64, so they can be less than 0 */
};

typedef VECTOR(struct timeline_change) timeline_changes;

void timeline_deinit(struct timeline *timeline);
/* Sets the range, and makes the steps long enough that spans over all of it need few points. */
void timeline_cover(struct timeline *timeline, struct time_range range);
/* Adds the changes, which may lie before points that are there. It sorts and uses up @changes. */
MUST_CHECK struct error *timeline_apply(struct timeline *timeline, timeline_changes *changes);

/*
 * Takes in only what is new, so the query must be the same each time, apart from its range. After a
 * failure, only deinit it.
 */
MUST_CHECK struct error *timeline_update(struct timeline *timeline, const struct query *query);
/* The sum of the periods in the slices that start in @range. */
uint64_t timeline_sum(const struct timeline *timeline, struct time_range range);

static inline uint64_t timeline_step(const struct timeline *timeline)
{
	return MAX(timeline->step, SLICE_LENGTH);
}

/* The highest of those sums for one step. */
uint64_t timeline_peak(const struct timeline *timeline);

/* The stretches that stand out above the usual level, in order. None is shorter than @grain. */
typedef VECTOR(struct time_range) spike_vector;
MUST_CHECK struct error *timeline_find_spikes(const struct timeline *timeline, uint64_t grain,
					      spike_vector *spikes);
