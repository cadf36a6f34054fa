/* Reads the sums of one segment after another into a loader's session, in short steps. */
#pragma once

#include "archive/stack_columns.h"
#include "archive/sum_table.h"
#include "archive/task_columns.h"

#define RECENT_SLICES 256

/* What bounds the memory of a long range. */
struct sums_limits {
	/* Unless it is 0, the sums of at least so long a time are added up further. */
	uint64_t merge_length;
	uint64_t samples; /* There are about so many in such a time. */
	uint32_t stacks;
	size_t task_bytes;
	/* Beyond so many sums, the limit of tasks counts as met; and far beyond, that of stacks. */
	uint64_t entries;
};

#define NO_SUMS_LIMITS                                                                             \
	((struct sums_limits){                                                                     \
		.stacks = UINT32_MAX, .task_bytes = SIZE_MAX, .entries = UINT64_MAX })

struct sums_reader {
	struct loader *loader;
	struct sums_limits limits;
	struct stack_reader stacks;
	struct task_reader tasks;
	struct sum_table merged;
	struct time_range merged_times; /* of the sums that are in that */
	size_t stored;			/* how many of its ended sums the history has */
	struct slice *recent_slices[RECENT_SLICES];

	uint64_t entries;			/* that the history has got */
	uint64_t time_resolution;		/* the longest time that any sum is of */
	uint64_t cut_samples, stand_in_samples; /* They have met the limits. */

	/* These are of the sums that are being read. */
	bool is_open, has_old_waits;
	struct open_head head;
	struct cursor columns[SUMS_COLUMNS];
	struct time_range times;
	uint64_t step, unit;
	uint64_t stack, time, release_time; /* of the last sum, single and release */
};

/* The reader holds tasks of the session, so it must be deinitialized before that is freed. */
void sums_reader_init(struct sums_reader *reader, struct loader *loader, struct sums_limits limits);
/* All zeroes is safe to deinit too. */
void sums_reader_deinit(struct sums_reader *reader);

/*
 * @sums must last until a step is done or fails. They must have been written for the loader's
 * ranges, or no edge of those may lie within them. After a failure the reader can still open the
 * next ones.
 */
MUST_CHECK struct error *sums_reader_open(struct sums_reader *reader, const struct sums *sums);
MUST_CHECK struct error *sums_reader_step(struct sums_reader *reader, bool *is_done);
/* After the last sums: steps of this put those that have been merged into the history. */
MUST_CHECK struct error *sums_reader_finish(struct sums_reader *reader, bool *is_done);
