/*
 * Copying a file out of the kernel can take as long as all the work on its records. This has the
 * next blocks read by another thread meanwhile.
 */
#pragma once

#include <aio.h>

#include "perfdata/input.h"
#include "record/sorter.h"

#define MAX_READS_AHEAD 32
/* A block's data begins here, which leaves room for a record that the block before has begun. */
#define READ_AHEAD_MARGIN (68 * KIB)

/* All zeroes is one with no read under way. It must not move while it has any. */
struct read_ahead {
	struct pending_read {
		struct aiocb request;
		struct block *block;
	} reads[MAX_READS_AHEAD];
	size_t asked, taken;
	uint64_t offset; /* of the next read to ask for */
};

/*
 * Gives an open block of @sorter with the next bytes of @input, none of them at or beyond @end. It
 * gives NULL if the caller has to read them itself, as from a pipe, near the end, or after a read
 * has failed. So it is the caller's own read that tells of any failure.
 */
MUST_CHECK struct error *read_ahead_take(struct read_ahead *ahead, struct input *input,
					 uint64_t end, struct sorter *sorter, struct block **block);
/* Waits for the reads that are under way, and closes their blocks. */
void read_ahead_stop(struct read_ahead *ahead);
