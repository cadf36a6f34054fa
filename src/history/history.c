/* The life of slices: how they are made, sealed, pinned and evicted. */
#include "history/samples.h"

struct error *history_init(struct history *history)
{
	*history = (struct history){ .owner = pthread_self() };
	TRY(stacks_init(&history->stacks));
	return pool_init(&history->contexts, sizeof(struct context), sizeof(struct context_key),
			 1u << CONTEXT_BITS,
			 "combinations of thread, event and tracepoint payload");
}

/* The caller releases what its samples hold. */
static void free_slice(struct history *history, struct slice *slice)
{
	spans_release(history, &slice->spans);
	vector_for_each(task_event, &slice->task_events)
		comm_release(task_event->comm);
	vector_free(&slice->task_events);
	vector_free(&slice->losses);
	vector_free(&slice->samples);
	vector_free(&slice->native_stacks);
	vector_free(&slice->counts);
	free(slice->reading);
	free(slice);
}

void history_deinit(struct history *history)
{
	assert(!history->pinned_bytes);
	intake_deinit(&history->intake);
	vector_for_each(slice, &history->slices)
		free_slice(history, *slice);
	for (open_span_vector *list = history->open_spans; list < history->open_spans + SPAN_KINDS;
	     list++) {
		while (list->count)
			history_cancel_span(history, *vector_last(list));
		vector_free(list);
	}
	spans_release(history, &history->spans_of_evicted);
	vector_free(&history->slices);
	vector_free(&history->gaps);
	vector_free(&history->without_waits);
	vector_free(&history->pauses);
	contexts_deinit(history);
	stacks_deinit(&history->stacks);
}

static void set_origin(struct history *history, uint64_t origin)
{
	history->has_origin = true;
	history->origin = history->end = history->sealed_until = MIN(origin, LATEST_TIME);
}

void history_start(struct history *history, uint64_t origin)
{
	set_origin(history, origin);
	history->is_continuous = true;
}

void history_skip_until(struct history *history, uint64_t time)
{
	assert(time - history->origin < SLICE_LENGTH);
	history->start = time;
}

/* The position of the first slice that ends after @time. */
static size_t first_slice_after(const struct history *history, uint64_t time)
{
	return PARTITION_POINT(i, history->slices.count,
			       history->slices.items[i]->start + SLICE_LENGTH <= time);
}

struct error *history_slice_for(struct history *history, uint64_t time, struct slice **result)
{
	if (!history->has_origin)
		set_origin(history, time);
	time = CLAMP(time, history->sealed_until, LATEST_TIME);

	size_t index = first_slice_after(history, time);

	if (index == history->slices.count || history->slices.items[index]->start > time) {
		struct slice *slice;

		TRY(vector_reserve(&history->slices, history->slices.count + 1));
		TRY_ALLOC(slice = calloc(1, sizeof(*slice)));
		slice->start = time - (time - history->origin) % SLICE_LENGTH;
		vector_splice(&history->slices, index, 0, 1);
		history->slices.items[index] = slice;
	}
	*result = history->slices.items[index];
	return NULL;
}

struct error *history_add_task_event(struct history *history, struct task_event task_event)
{
	struct slice *slice;

	if (!history->has_origin || task_event.time < history->origin)
		return NULL;
	TRY(history_slice_for(history, task_event.time, &slice));
	TRY(vector_push(&slice->task_events, task_event));
	comm_hold(task_event.comm);
	return NULL;
}

struct error *history_add_losses(struct history *history, uint64_t time,
				 const struct losses *losses)
{
	struct slice *slice;

	TRY(history_slice_for(history, time, &slice));
	vector_for_each(known, &slice->losses) {
		if (known->event == losses->event) {
			losses_add(known, losses);
			return NULL;
		}
	}
	return vector_push(&slice->losses, *losses);
}

struct error *history_add_reading(struct history *history, struct time_range interval,
				  const struct counter_value *changes, size_t count)
{
	/* Counters are read just after a slice has ended, and the reading is about that slice. */
	uint64_t time = interval.to - MIN(time_range_length(interval), SLICE_LENGTH) / 2;
	struct slice *slice;

	TRY(history_slice_for(history, time, &slice));
	if (!slice->reading) {
		TRY_ALLOC(slice->reading =
				  calloc(1, sizeof(*slice->reading) + count * sizeof(*changes)));
		slice->reading->interval.from = interval.from;
		slice->reading->count = count;
	}
	slice->reading->interval.to = interval.to;
	for (size_t i = 0; i < count; i++)
		counter_add(&slice->reading->changes[i], &changes[i]);
	return NULL;
}

static size_t slice_bytes(const struct slice *slice)
{
	enum { ALLOCATOR_OVERHEAD = 64 };
	size_t bytes = sizeof(*slice) + vector_bytes(&slice->samples) +
		       vector_bytes(&slice->native_stacks) + vector_bytes(&slice->task_events) +
		       vector_bytes(&slice->spans) + vector_bytes(&slice->losses) +
		       vector_bytes(&slice->counts) + ALLOCATOR_OVERHEAD;

	if (slice->reading)
		bytes += sizeof(*slice->reading) +
			 slice->reading->count * sizeof(struct counter_value);
	return bytes;
}

static int by_end(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return COMPARE(a->to, b->to);
}

/* @time is the end of a slice. */
static struct error *seal_until(struct history *history, uint64_t time)
{
	struct slice *slice;

	TRY(history_flush(history));
	for (uint64_t at = history->sealed_until; history->is_continuous && at < time;
	     at += SLICE_LENGTH)
		TRY(history_slice_for(history, at, &slice));
	for (size_t i = first_slice_after(history, history->sealed_until);
	     i < history->slices.count && history->slices.items[i]->start < time; i++) {
		slice = history->slices.items[i];
		vector_sort(&slice->spans, by_end);
		if (slice->is_out_of_order)
			TRY(slice_sort_samples(slice));
		vector_shrink(&slice->samples);
		vector_shrink(&slice->native_stacks);
		vector_shrink(&slice->counts);
		vector_shrink(&slice->task_events);
		vector_shrink(&slice->spans);
		vector_shrink(&slice->losses);
		history->sealed_bytes += slice_bytes(slice);
		history->sealed_until = slice->start + SLICE_LENGTH;
	}
	history->sealed_until = MAX(history->sealed_until, time);
	return NULL;
}

struct error *history_seal(struct history *history, uint64_t time)
{
	time = MAX(time, history->origin);
	time -= (time - history->origin) % SLICE_LENGTH;
	history->end = MAX(history->end, time);
	return seal_until(history, time);
}

struct error *history_finish(struct history *history, uint64_t time)
{
	if (!history->has_origin)
		return NULL;
	history->end = MAX(history->end, MIN(time, LATEST_TIME));
	if (history->slices.count)
		history->end = MAX(history->end, (*vector_last(&history->slices))->start + 1);
	return seal_until(history,
			  history->origin + ROUND_UP(history->end - history->origin, SLICE_LENGTH));
}

void history_move_origin(struct history *history, uint64_t lead)
{
	assert(!history->lead && (!lead || !history->is_continuous));
	history->origin -= lead;
	history->lead = lead;
}

void history_narrow(struct history *history, struct time_range range)
{
	history_evict(history, history_time_at(history, range.from), NULL, NULL);
	history->end = MIN(history->end, history_time_at(history, range.to));
	spans_end_at(history, history_time_at(history, range.to));
}

void history_drop_duplicates(struct history *history, struct slice *slice,
			     bool (*is_duplicate)(void *context, const struct sample *sample),
			     void *context)
{
	u32_vector *natives = &slice->native_stacks;
	size_t kept = 0;

	assert(!slice->pins && !history->intake.count);
	for (size_t i = 0; i < slice->samples.count; i++) {
		if (is_duplicate(context, &slice->samples.items[i])) {
			slice_release_sample(history, slice, i);
			continue;
		}
		if (kept < natives->count)
			natives->items[kept] = i < natives->count ? natives->items[i] : 0;
		if (slice->counts.count)
			slice->counts.items[kept] = slice->counts.items[i];
		slice->samples.items[kept++] = slice->samples.items[i];
	}
	slice->counts.count = MIN(slice->counts.count, kept);
	slice->samples.count = kept;
	natives->count = MIN(natives->count, kept);
}

struct time_range history_range(const struct history *history)
{
	uint64_t end = MIN(history->end, history->sealed_until);
	uint64_t start = history->slices.count
				 ? MIN(MAX(history->slices.items[0]->start, history->start), end)
				 : end;

	return (struct time_range){ start - history->origin, end - history->origin };
}

slice_vector history_slices_in(const struct history *history, struct time_range range)
{
	range = time_range_overlap(range, history_range(history));
	if (range.from >= range.to)
		return (slice_vector){};

	size_t first = first_slice_after(history, history->origin + range.from);
	size_t last = PARTITION_POINT(i, history->slices.count,
				      history->slices.items[i]->start < history->origin + range.to);

	return (slice_vector){ .items = history->slices.items + first, .count = last - first };
}

size_t history_bytes(const struct history *history)
{
	size_t open_spans = 0;

	for (enum span_kind kind = 0; kind < SPAN_KINDS; kind++)
		open_spans += history->open_spans[kind].count;
	return history->sealed_bytes + open_spans * sizeof(struct open_span) +
	       vector_bytes(&history->spans_of_evicted) + vector_bytes(&history->slices) +
	       pool_bytes(&history->contexts) + stacks_bytes(&history->stacks);
}

struct error *history_pin(struct history *history, struct time_range range, slice_vector *pinned)
{
	slice_vector slices = history_slices_in(history, range);

	assert_owner(history->owner);
	TRY(vector_reserve(pinned, pinned->count + slices.count));
	vector_for_each(slice, &slices) {
		if (!(*slice)->pins++)
			history->pinned_bytes += slice_bytes(*slice);
		pinned->items[pinned->count++] = *slice;
	}
	return NULL;
}

void history_unpin(struct history *history, slice_vector *pinned)
{
	assert_owner(history->owner);
	vector_for_each(slice, pinned) {
		assert((*slice)->pins);
		if (!--(*slice)->pins)
			history->pinned_bytes -= slice_bytes(*slice);
	}
	vector_free(pinned);
}

static void evict_slice(struct history *history, struct slice *slice)
{
	history->sealed_bytes -= slice_bytes(slice);
	for (size_t i = 0; i < slice->samples.count; i++)
		slice_release_sample(history, slice, i);
	free_slice(history, slice);
}

void history_evict(struct history *history, uint64_t before, bool (*should_evict)(void *context),
		   void *context)
{
	size_t limit = first_slice_after(history, MIN(before, history->sealed_until)), kept = 0,
	       seen = 0;

	if (failed(history_flush(history)))
		return;
	for (; seen < limit && (!should_evict || should_evict(context)); seen++) {
		struct slice *slice = history->slices.items[seen];
		uint64_t kept_until =
			kept ? history->slices.items[kept - 1]->start + SLICE_LENGTH : 0;

		if (slice->pins || failed(spans_keep_before(history, slice, kept_until)))
			history->slices.items[kept++] = slice;
		else
			evict_slice(history, slice);
	}
	vector_splice(&history->slices, kept, seen - kept, 0);
	spans_drop_unneeded(history);
}
