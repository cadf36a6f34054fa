/*
 * Puts encoded records in time order without copying them. Records of equal time keep the order in
 * which they were queued. All zeroes is an empty sorter.
 */
#pragma once

#include "base/prefetch.h"
#include "record/record.h"

#define SORTER_LOOKAHEAD 16
/* Most samples have their fields and their call chain within so many bytes. */
#define RECORD_START_SIZE 256

/* Memory that holds records. It is reused once they have all been taken out. */
struct block {
	uint64_t newest; /* time of the latest record queued from it */
	bool open;	 /* records may still be queued from it */
	size_t size, capacity;
	uint8_t bytes[];
};

struct queued_record {
	uint64_t time;
	const void *bytes;
};

struct sorter {
	VECTOR(struct queued_record) queue, spare;
	size_t taken; /* the queue is live from here */
	bool shuffled;
	bool keeps_all_blocks; /* Each round of a file needs about as many as the last. */
	VECTOR(struct block *) blocks, idle_blocks;
	size_t block_bytes;    /* in blocks that are in use */
	size_t small_requests; /* So many in a row have had far more room than they asked for. */
};

void sorter_deinit(struct sorter *sorter);

/* An open, empty block of at least @capacity bytes. It belongs to the sorter. */
MUST_CHECK struct error *sorter_new_block(struct sorter *sorter, size_t capacity,
					  struct block **block);

static inline MUST_CHECK struct error *sorter_queue(struct sorter *sorter, struct block *block,
						    const void *bytes, uint64_t time)
{
	sorter->shuffled |= sorter->queue.count && time < vector_last(&sorter->queue)->time;
	block->newest = MAX(block->newest, time);
	return vector_push(&sorter->queue, (struct queued_record){ time, bytes });
}

/* Call between queueing and taking. */
MUST_CHECK struct error *sorter_sort(struct sorter *sorter);

/*
 * The records of many rings alternate, which is more than the CPU's own prefetching follows. A
 * sample also has fields after its copy of the stack, and its header tells where that is.
 */
static ALWAYS_INLINE void sorter_prefetch(const struct queued_record *next)
{
	const uint8_t *nearer = next[SORTER_LOOKAHEAD / 2].bytes;

	prefetch_bytes(next[SORTER_LOOKAHEAD].bytes, RECORD_START_SIZE);
	__builtin_prefetch(nearer + record_header(nearer, false).size - 2 * sizeof(uint64_t));
}

/* The oldest record, unless it is later than @limit. Valid until sorter_recycle(). */
static inline const void *sorter_take(struct sorter *sorter, uint64_t limit)
{
	if (sorter->taken == sorter->queue.count || sorter->queue.items[sorter->taken].time > limit)
		return NULL;
	if (sorter->taken + SORTER_LOOKAHEAD < sorter->queue.count)
		sorter_prefetch(&sorter->queue.items[sorter->taken]);
	return sorter->queue.items[sorter->taken++].bytes;
}

/* Call after taking: reclaims the blocks that are closed and used up. */
void sorter_recycle(struct sorter *sorter);
