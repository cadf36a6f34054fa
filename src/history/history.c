#include "history/history.h"

_Static_assert(sizeof(struct sample) == 16, "the history's reach depends on it");

struct error *history_init(struct history *history)
{
	*history = (struct history){ .owner = pthread_self() };
	TRY(stacks_init(&history->stacks));
	return pool_init(&history->contexts, sizeof(struct context), sizeof(struct context_key),
			 1u << CONTEXT_BITS,
			 "combinations of thread, event and tracepoint payload");
}

static struct context *context_entry(const struct history *history, uint32_t id)
{
	return pool_at(&history->contexts, id, sizeof(struct context));
}

static void let_go_of_context(const struct context_key *context)
{
	comm_release(context->comm);
	string_release(context->cgroup);
	string_release(context->payload);
	string_release(context->user);
	string_release(context->cmdline);
	sampled_maps_release(context->maps);
}

void context_hold(struct history *history, uint32_t id)
{
	context_entry(history, id)->link.references++;
}

void context_release(struct history *history, uint32_t id)
{
	struct context *context = context_entry(history, id);

	assert(context->link.references && context->link.references != POOL_VACANT);
	if (--context->link.references)
		return;
	if (context->key.comm->last_context == id)
		context->key.comm->last_context = 0;
	let_go_of_context(&context->key);
	pool_remove(&history->contexts, id);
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
	pool_for_each(id, &history->contexts)
		let_go_of_context(context_at(history, id));
	pool_deinit(&history->contexts);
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

/* The key has just been written field by field, which is also the fastest way to read it. */
static ALWAYS_INLINE bool is_same_context(const struct context_key *a, const struct context_key *b)
{
	return a->maps == b->maps && a->cgroup == b->cgroup && a->user == b->user &&
	       a->cmdline == b->cmdline && a->payload == b->payload &&
	       a->cgroup_id == b->cgroup_id && a->event == b->event &&
	       a->period_high == b->period_high;
}

static __attribute__((noinline)) struct error *find_context(struct history *history,
							    const struct context_key *key)
{
	uint32_t id = pool_find(&history->contexts, key, sizeof(*key), sizeof(struct context));

	if (!id) {
		TRY(pool_add(&history->contexts, key, &id));
		comm_hold(key->comm);
		sampled_maps_hold(key->maps);
		string_hold(key->cgroup);
		string_hold(key->user);
		string_hold(key->cmdline);
		string_hold(key->payload);
	}
	key->comm->last_context = id;
	return NULL;
}

/* Gives the caller a reference. A comm seldom has several contexts, so its last is tried first. */
static ALWAYS_INLINE struct error *intern_context(struct history *history,
						  const struct context_key *key, uint32_t *id)
{
	const struct comm *comm = key->comm;

	if (UNLIKELY(!comm->last_context ||
		     !is_same_context(context_at(history, comm->last_context), key)))
		TRY(find_context(history, key));
	*id = comm->last_context;
	context_entry(history, *id)->link.references++;
	return NULL;
}

static struct error *intern_stack(struct history *history, struct chain chain,
				  const struct thread *thread, uint32_t *stack)
{
	if (!chain.count)
		return NULL;

	AUTO_FREE uint64_t *hashes = malloc(chain.count * sizeof(*hashes));
	AUTO_FREE struct frame_key *frames = malloc(chain.count * sizeof(*frames));
	struct hashed_chain hashed = {
		.frames = frames, .hashes = hashes, .count = chain.count, .thread = thread
	};

	TRY_ALLOC(hashes);
	TRY_ALLOC(frames);
	stacks_hash(&history->stacks, chain, frames, hashes);
	return stacks_intern(&history->stacks, &hashed, stack);
}

struct error *history_intern_site(struct history *history, const struct context_key *context,
				  struct chain chain, struct chain native, struct span_site *result)
{
	const struct thread *thread = context->comm->thread;
	struct span_site site = {};
	struct error *error = intern_context(history, context, &site.context);

	if (!error)
		error = intern_stack(history, chain, thread, &site.stack);
	if (!error)
		error = intern_stack(history, native, thread, &site.native_stack);
	if (error)
		span_site_release(history, site);
	else
		*result = site;
	return error;
}

static void release_sample(struct history *history, const struct slice *slice, size_t index)
{
	if (index < slice->native_stacks.count)
		stack_release(&history->stacks, slice->native_stacks.items[index]);
	stack_release(&history->stacks, slice->samples.items[index].stack);
	context_release(history, slice->samples.items[index].context);
}

/* Finds the slice for a sample, and makes room in it. A late sample gets a later @time. */
static ALWAYS_INLINE struct error *find_room(struct history *history, uint64_t *time,
					     struct slice **result)
{
	struct slice *slice = history->slices.count ? *vector_last(&history->slices) : NULL;

	if (UNLIKELY(!slice || *time - slice->start >= SLICE_LENGTH ||
		     *time < history->sealed_until)) {
		struct slice *found;

		TRY(history_slice_for(history, *time, &found));
		*time = CLAMP(*time, found->start, found->start + SLICE_LENGTH - 1);
		/* It is likely to get about as many samples as the one before. */
		if (slice && found->start == slice->start + SLICE_LENGTH && history->is_continuous)
			TRY(vector_reserve(&found->samples,
					   slice->samples.count + slice->samples.count / 8));
		slice = found;
	}
	*result = slice;
	return vector_reserve(&slice->samples, slice->samples.count + 1);
}

static ALWAYS_INLINE void append_sample(struct history *history, struct slice *slice, uint64_t time,
					uint32_t cpu, struct span_site site, uint64_t period)
{
	struct sample *sample = &slice->samples.items[slice->samples.count++];

	if (UNLIKELY(time + 1 < history->end))
		slice->is_out_of_order |=
			sample > slice->samples.items && time - slice->start < sample[-1].offset;
	else
		history->end = time + 1;
	if (UNLIKELY(period > UINT32_MAX))
		slice->has_long_periods = true;
	*sample = (struct sample){ .offset = time - slice->start,
				   .cpu = MIN(cpu, UNKNOWN_CPU),
				   .context = site.context,
				   .stack = site.stack,
				   .period_low = period };
}

struct error *history_add_known_sample(struct history *history, uint64_t time, uint32_t cpu,
				       struct context_key *context, uint32_t stack, uint64_t period)
{
	struct span_site site = { .stack = stack };
	struct slice *slice = NULL;

	context->period_high = period >> 32;
	TRY(find_room(history, &time, &slice));
	TRY(intern_context(history, context, &site.context));
	stack_hold_soon(&history->stacks, stack);
	append_sample(history, slice, time, cpu, site, period);
	return NULL;
}

struct error *history_add_sample(struct history *history, uint64_t time, uint32_t cpu,
				 struct context_key *context, struct chain chain,
				 struct chain native, uint64_t period)
{
	const struct thread *thread = context->comm->thread;
	struct span_site site = {};
	struct slice *slice = NULL;

	context->period_high = period >> 32;
	TRY(find_room(history, &time, &slice));
	if (UNLIKELY(native.count)) {
		TRY(vector_fill(&slice->native_stacks, slice->samples.count));
		TRY(vector_reserve(&slice->native_stacks, slice->samples.count + 1));
	}
	TRY(intern_context(history, context, &site.context));

	struct error *error = UNLIKELY(native.count)
				      ? intern_stack(history, native, thread, &site.native_stack)
				      : NULL;

	if (!error)
		error = intake_add(&history->intake, &history->stacks, slice, chain, thread);
	if (error) {
		span_site_release(history, site);
		return error;
	}
	if (UNLIKELY(native.count))
		slice->native_stacks.items[slice->native_stacks.count++] = site.native_stack;
	append_sample(history, slice, time, cpu, site, period);
	return NULL;
}

/* A context has the upper half of its samples' periods. Gives the caller a reference. */
static struct error *context_for_period(struct history *history, uint64_t period, uint32_t *id)
{
	struct context_key key = *context_at(history, *id);

	if (key.period_high == period >> 32) {
		context_hold(history, *id);
		return NULL;
	}
	key.period_high = period >> 32;
	return intern_context(history, &key, id);
}

struct error *history_add_sum(struct history *history, struct slice *slice, uint64_t time,
			      uint32_t cpu, struct span_site site, uint64_t period, uint32_t count)
{
	size_t index = slice->samples.count;

	assert(slice->counts.count == index && time - slice->start < SLICE_LENGTH);
	TRY(vector_reserve(&slice->samples, index + 1));
	TRY(vector_reserve(&slice->counts, index + 1));
	if (site.native_stack)
		TRY(vector_fill(&slice->native_stacks, index + 1));
	TRY(context_for_period(history, period, &site.context));
	stack_hold_soon(&history->stacks, site.stack);
	stack_hold(&history->stacks, site.native_stack);
	if (site.native_stack)
		slice->native_stacks.items[index] = site.native_stack;
	slice->counts.items[slice->counts.count++] = count;
	append_sample(history, slice, time, cpu, site, period);
	return NULL;
}

uint64_t slice_samples_taken(const struct slice *slice)
{
	uint64_t taken = slice->samples.count - slice->counts.count;

	vector_for_each(count, &slice->counts)
		taken += *count;
	return taken;
}

struct error *history_flush(struct history *history)
{
	assert_owner(history->owner);
	return intake_flush(&history->intake, &history->stacks);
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

void history_note_waits(struct history *history, uint64_t time)
{
	history->waits_since = history->has_waits ? MIN(history->waits_since, time) : time;
	history->has_waits = true;
}

uint64_t history_time_without_waits(const struct history *history, struct time_range range)
{
	const range_vector *all = &history->without_waits;
	struct time_range times = { history_time_at(history, range.from),
				    history_time_at(history, range.to) };
	uint64_t length = 0;

	for (size_t at = PARTITION_POINT(i, all->count, all->items[i].to <= times.from);
	     at < all->count && all->items[at].from < times.to; at++)
		length += time_range_length(time_range_overlap(all->items[at], times));
	return length;
}

struct error *history_pause_event(struct history *history, uint32_t event, uint64_t time)
{
	return vector_push(&history->pauses, (struct event_pause){ { time, UINT64_MAX }, event });
}

void history_resume_event(struct history *history, uint32_t event, uint64_t time)
{
	vector_for_each(pause, &history->pauses)
		if (pause->event == event && pause->times.to == UINT64_MAX)
			pause->times.to = time;
}

bool history_take_unpaused(const struct history *history, uint32_t event, struct time_range *rest,
			   struct time_range *part)
{
	*part = *rest;
	vector_for_each(pause, &history->pauses) {
		uint64_t from = history_offset_of(history, pause->times.from),
			 to = history_offset_of(history, pause->times.to);

		if (pause->event != event || to <= part->from)
			continue;
		if (from > part->from) {
			part->to = MIN(part->to, from);
			break;
		}
		part->from = to;
	}
	rest->from = part->to;
	return part->from < part->to;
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

struct placed_sample {
	struct sample sample;
	uint32_t native_stack, count, position;
};

static int by_time(const void *left, const void *right)
{
	const struct placed_sample *a = left, *b = right;

	return COMPARE(a->sample.offset, b->sample.offset) ?: COMPARE(a->position, b->position);
}

static struct error *sort_samples(struct slice *slice)
{
	AUTO_VECTOR VECTOR(struct placed_sample) all = {};
	u32_vector *natives = &slice->native_stacks, *counts = &slice->counts;

	if (natives->count)
		TRY(vector_fill(natives, slice->samples.count));
	for (uint32_t i = 0; i < slice->samples.count; i++)
		TRY(vector_push(&all,
				(struct placed_sample){ slice->samples.items[i],
							natives->count ? natives->items[i] : 0,
							counts->count ? counts->items[i] : 0, i }));
	vector_sort(&all, by_time);
	for (size_t i = 0; i < all.count; i++) {
		slice->samples.items[i] = all.items[i].sample;
		if (natives->count)
			natives->items[i] = all.items[i].native_stack;
		if (counts->count)
			counts->items[i] = all.items[i].count;
	}
	slice->is_out_of_order = false;
	return NULL;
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
			TRY(sort_samples(slice));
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
			release_sample(history, slice, i);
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

static uint64_t length_without_gaps(const struct history *history, struct time_range range)
{
	struct time_range times = { history->origin + range.from, history->origin + range.to };
	uint64_t length = time_range_length(range);

	vector_for_each(gap, &history->gaps)
		length = saturating_sub(length, time_range_length(time_range_overlap(times, *gap)));
	return length;
}

uint64_t history_coverage(const struct history *history, struct time_range range)
{
	slice_vector slices = history_slices_in(history, range);
	uint64_t covered = 0;

	range = time_range_overlap(range, history_range(history));
	if (!history->is_continuous)
		return length_without_gaps(history, range);
	vector_for_each(slice, &slices) {
		uint64_t start = (*slice)->start - history->origin;

		covered += time_range_length(time_range_overlap(
			range, (struct time_range){ start, start + SLICE_LENGTH }));
	}
	return covered;
}

uint64_t history_event_coverage(const struct history *history, uint32_t event,
				struct time_range range)
{
	uint64_t covered = 0;

	for (struct time_range part; history_take_unpaused(history, event, &range, &part);)
		covered += history_coverage(history, part);
	return covered;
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
		release_sample(history, slice, i);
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
