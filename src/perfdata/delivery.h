/* Passes a recording's kernel records to a sink, in time order. */
#pragma once

#include "perfdata/counts.h"
#include "record/sorter.h"

/* Two rounds of 256 CPUs with perf's default rings. Only files without rounds get near it. */
#define MAX_QUEUED_BYTES (256 * MIB)

/* Each block begins with this, so that a note can say where a record was. */
struct block_origin {
	uint64_t offset;    /* in the input, of the byte that follows */
	bool is_compressed; /* then the offset is that of a compressed record */
};

struct delivery {
	struct description *description;
	struct sorter sorter;
	struct counts counts;
	uint64_t round_limit;	 /* what the end of the next round releases */
	struct time_range times; /* of the samples and READ records so far */
	bool has_released;	 /* a round has ended since the last trim */
	batch_sink *sink;
	void *context;
	struct record batch[RECORD_BATCH];
	size_t batched;
};

void delivery_init(struct delivery *delivery, struct description *description);
void delivery_deinit(struct delivery *delivery);

/* Gives a record to the sink at once. */
MUST_CHECK struct error *delivery_pass_on(struct delivery *delivery, const void *bytes);

/* Takes a whole record, which lies in @block. */
static ALWAYS_INLINE MUST_CHECK struct error *delivery_add(struct delivery *delivery,
							   struct block *block, const void *bytes)
{
	const struct decoder *decoder = &delivery->description->decoder;

	/* Where only samples have a time, sorting would part them from the maps that they need. */
	uint64_t time =
		decoder->layouts.items->sample_id_all ? record_peek_time(decoder, bytes) : 0;

	if (UNLIKELY(!time || time == UINT64_MAX))
		return delivery_pass_on(delivery, bytes);
	return sorter_queue(&delivery->sorter, block, bytes, time);
}

MUST_CHECK struct error *delivery_end_round(struct delivery *delivery);
/* Frees the blocks that are used up, and passes records on early if too many are waiting. */
MUST_CHECK struct error *delivery_trim(struct delivery *delivery);
/* After the last record: passes on some of those that wait, until it sets @done. */
MUST_CHECK struct error *delivery_drain(struct delivery *delivery, bool *done);

/* Where in the input the record at @bytes came from. */
uint64_t delivery_offset_of(const struct delivery *delivery, const void *bytes);
MUST_CHECK struct error *delivery_note_malformed(struct delivery *delivery, const void *bytes);
