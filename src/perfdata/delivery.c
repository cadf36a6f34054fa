#include "perfdata/delivery.h"

#include <inttypes.h>

#define DRAINED_AT_ONCE 8192
/* perf record --off-cpu sums its waits over the whole run, and numbers them from this time on. */
#define OFF_CPU_TIME (UINT64_MAX << 32)

void delivery_init(struct delivery *delivery, struct description *description)
{
	*delivery = (struct delivery){ .description = description,
				       .sorter.keeps_all_blocks = true,
				       .times = { UINT64_MAX, 0 } };
	counts_init(&delivery->counts);
}

void delivery_deinit(struct delivery *delivery)
{
	sorter_deinit(&delivery->sorter);
	counts_deinit(&delivery->counts);
}

uint64_t delivery_offset_of(const struct delivery *delivery, const void *bytes)
{
	vector_for_each(block, &delivery->sorter.blocks) {
		uintptr_t inside = (uintptr_t)bytes - (uintptr_t)(*block)->bytes;
		struct block_origin origin;

		if (inside > (*block)->size)
			continue;
		memcpy(&origin, (*block)->bytes, sizeof(origin));
		return origin.offset + (origin.is_compressed ? 0 : inside - sizeof(origin));
	}
	return 0;
}

struct error *delivery_note_malformed(struct delivery *delivery, const void *bytes)
{
	if (delivery->description->noted & 1u << NOTE_MALFORMED_RECORD)
		return NULL;
	return description_note(delivery->description, NOTE_MALFORMED_RECORD,
				"has damaged records, the first at offset %" PRIu64
				"; they are skipped",
				delivery_offset_of(delivery, bytes));
}

static bool is_of_waits(const struct delivery *delivery, const struct record *record)
{
	return event_has_waits(
		&delivery->description->recording->events.items[record->layout->event]);
}

static ALWAYS_INLINE void widen(struct time_range *range, uint64_t time)
{
	range->from = MIN(range->from, time);
	range->to = MAX(range->to, time);
}

static struct error *flush_batch(struct delivery *delivery)
{
	size_t count = TAKE_OR(delivery->batched, 0);

	return count ? delivery->sink(delivery->context, delivery->batch, count) : NULL;
}

/* A member's layout lasts only as long as this call, so it cannot wait for others. */
static struct error *deliver_member(void *context, const struct record *member)
{
	struct delivery *delivery = context;

	delivery->batch[delivery->batched++] = *member;
	return flush_batch(delivery);
}

/* The group's sample is a copy, since the first of its members takes its place in the batch. */
static __attribute__((noinline)) struct error *split_group(struct delivery *delivery,
							   struct record sample)
{
	return counts_split_sample(&delivery->counts, delivery->description, &sample,
				   deliver_member, delivery);
}

/* The batch points into the record's block and to its layout, so the caller has to flush it. */
static ALWAYS_INLINE struct error *add_to_batch(struct delivery *delivery, const void *bytes)
{
	struct description *description = delivery->description;
	struct record *record = &delivery->batch[delivery->batched];

	if (UNLIKELY(!record_decode(&description->decoder, bytes, record)))
		return delivery_note_malformed(delivery, bytes);
	if (record->type == PERF_RECORD_SAMPLE) {
		if (UNLIKELY(record->time >= OFF_CPU_TIME))
			record->time = is_of_waits(delivery, record) ? 0 : delivery->times.to;
		else
			widen(&delivery->times, record->time);
		if (UNLIKELY(record->sample.read.left))
			return split_group(delivery, *record);
	} else if (record->type == PERF_RECORD_READ) {
		widen(&delivery->times, record->time);
		TRY(counts_add_read(&delivery->counts, description, record));
	}
	return ++delivery->batched == RECORD_BATCH ? flush_batch(delivery) : NULL;
}

struct error *delivery_pass_on(struct delivery *delivery, const void *bytes)
{
	TRY(add_to_batch(delivery, bytes));
	return flush_batch(delivery);
}

static size_t count_waiting(const struct delivery *delivery)
{
	return delivery->sorter.queue.count - delivery->sorter.taken;
}

static struct error *release(struct delivery *delivery, uint64_t latest, size_t most)
{
	TRY(sorter_sort(&delivery->sorter));
	for (const void *bytes; most && (bytes = sorter_take(&delivery->sorter, latest)); most--)
		TRY(add_to_batch(delivery, bytes));
	return flush_batch(delivery);
}

/*
 * In a round the recorder visits each ring once. So no record after this round is older than the
 * newest of the round before.
 */
struct error *delivery_end_round(struct delivery *delivery)
{
	TRY(release(delivery, delivery->round_limit, SIZE_MAX));
	delivery->has_released = true;
	if (count_waiting(delivery))
		delivery->round_limit = vector_last(&delivery->sorter.queue)->time;
	return NULL;
}

struct error *delivery_trim(struct delivery *delivery)
{
	struct sorter *sorter = &delivery->sorter;

	/* Sorting on every call would take quadratic time in a file without rounds. */
	if (delivery->has_released) {
		TRY(sorter_sort(sorter));
		sorter_recycle(sorter);
		delivery->has_released = false;
	} else if (!count_waiting(delivery)) {
		sorter_recycle(sorter);
	}
	if (sorter->block_bytes <= MAX_QUEUED_BYTES)
		return NULL;
	while (sorter->block_bytes > MAX_QUEUED_BYTES / 4 * 3 && count_waiting(delivery)) {
		TRY(release(delivery, UINT64_MAX, count_waiting(delivery) / 4 + 1));
		sorter_recycle(sorter);
	}
	return NULL;
}

struct error *delivery_drain(struct delivery *delivery, bool *done)
{
	struct time_range *times = &delivery->times;

	TRY(release(delivery, UINT64_MAX, DRAINED_AT_ONCE));
	*done = !count_waiting(delivery);
	if (!*done)
		return NULL;
	times->from = MIN(times->from, times->to);
	return counts_finish(&delivery->counts, *times, delivery->description);
}
