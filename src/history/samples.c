/* Puts samples into slices, with the contexts and stacks that they hold. */
#include "history/samples.h"

_Static_assert(sizeof(struct sample) == 16, "the history's reach depends on it");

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

void contexts_deinit(struct history *history)
{
	pool_for_each(id, &history->contexts)
		let_go_of_context(context_at(history, id));
	pool_deinit(&history->contexts);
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

/* Gives the caller a reference. */
static ALWAYS_INLINE struct error *intern_context(struct history *history,
						  const struct context_key *key, uint32_t *id)
{
	if (UNLIKELY(!is_last_context(history, key)))
		TRY(find_context(history, key));
	*id = key->comm->last_context;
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

void slice_release_sample(struct history *history, const struct slice *slice, size_t index)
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

	if (UNLIKELY(!slice || !slice_takes(history, slice, *time))) {
		struct slice *found;

		TRY(history_slice_for(history, *time, &found));
		*time = CLAMP(*time, found->start, found->start + SLICE_LENGTH - 1);
		/* It is likely to get about as many samples as the one before. */
		if (slice && found->start == slice->start + SLICE_LENGTH)
			TRY(vector_reserve(&found->samples,
					   slice->samples.count + slice->samples.count / 8));
		slice = found;
	}
	*result = slice;
	return vector_reserve(&slice->samples, slice->samples.count + 1);
}

struct error *history_add_known_sample(struct history *history, uint64_t time, uint32_t cpu,
				       struct context_key *context, uint32_t stack, uint64_t period)
{
	struct span_site site = { .stack = stack };
	struct slice *slice = NULL;

	context->period_high = period >> 32;
	TRY(find_room(history, &time, &slice));
	TRY(intern_context(history, context, &site.context));
	stack_hold(&history->stacks, stack);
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

struct placed_sample {
	struct sample sample;
	uint32_t native_stack, count, position;
};

static int by_time(const void *left, const void *right)
{
	const struct placed_sample *a = left, *b = right;

	return COMPARE(a->sample.offset, b->sample.offset) ?: COMPARE(a->position, b->position);
}

struct error *slice_sort_samples(struct slice *slice)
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
