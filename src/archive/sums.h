/*
 * The sums of a segment, or of several in a row: all that a query needs for exact shares, without
 * the single samples. They are complete in themselves, but for the head of their segment.
 * docs/archive.md has the layout of each column.
 */
#pragma once

#include "archive/segment.h"
#include "history/notes.h"

enum sums_column {
	SUMS_SCOPE,
	SUMS_TRAILER,
	SUMS_TASKS,
	SUMS_CONTEXTS,
	SUMS_CODE,
	SUMS_OFFSETS,
	SUMS_CALLEES,
	/* These two have an entry for each stack. */
	SUMS_RETURNS,
	SUMS_RANKS,
	/* These have an entry for each sum. */
	SUMS_STACKS,
	SUMS_OWNERS,
	SUMS_COUNTS,
	SUMS_PERIODS,
	SUMS_TIMES,
	SUMS_DETAILS,
	/* These are not added up. */
	SUMS_RELEASES,
	SUMS_SINGLES,
	SUMS_LEVELS,
	SUMS_LOSSES,
	SUMS_COLUMNS,
};

/* Files hold the numbers of these three, so they never change. */
enum task_flags {
	TASK_EXITS = 1, /* The entry is an exit. Any other is a comm. */
	TASK_BEGINS = 2,
	TASK_EXECS = 4,
	TASK_HAS_NAME = 8,
	TASK_ENDS_HERE = 16, /* Its whole process has exited by the end of the sums. */
};

enum detail_flags {
	DETAIL_IS_UNFINISHED = 1,
	DETAIL_HAS_NATIVE_STACK = 2,
	DETAIL_HAS_CPU = 4,
	/* The rest are only for single spans. */
	DETAIL_IS_OPEN = 8,
	DETAIL_IS_FROM_BURST = 16,
	DETAIL_SHARES_THREADS = 32,
	DETAIL_IS_NESTED = 64,
};

static const enum note stored_notes[] = { NOTE_OOM_KILL, NOTE_UNEXPLAINED_GROWTH,
					  NOTE_MAPPED_FILES };

/* The first byte of a frame has its kind above its cpumode. */
#define FRAME_KIND_SHIFT 3

/*
 * The times in the trailer count from this, at the start of the sums. 0 would mean no time at all.
 */
#define SUMS_TRAILER_START SECOND

/* All zeroes is empty. */
struct sums {
	struct buffer head; /* the magic and the first chunk of their segment */
	struct buffer columns[SUMS_COLUMNS];
	uint64_t entries; /* Only sums that have just been made have this. */
};

void sums_deinit(struct sums *sums);
/* Appends the chunk. */
MUST_CHECK struct error *sums_pack(const struct sums *sums, struct buffer *out);
/* Fills in the columns from the body of a chunk. */
MUST_CHECK struct error *sums_unpack(struct sums *sums, struct cursor body);
/* Fills in the head and the columns from an open segment. */
MUST_CHECK struct error *sums_read(struct sums *sums, int fd, struct sums_place place);

static inline struct error *sums_make_no_sense(void)
{
	return error_new("its sums make no sense");
}
