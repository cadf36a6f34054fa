/*
 * How a sample gets into a slice and out again. Beyond the history's own files, only the hottest
 * path has a use for it, in history_try_known_sample().
 */
#pragma once

#include "history/history.h"

/* Frees all contexts, whatever still holds them. */
void contexts_deinit(struct history *history);
/* Lets go of what the sample holds, and leaves it in the slice. */
void slice_release_sample(struct history *history, const struct slice *slice, size_t index);
/* Samples of equal time keep their order. */
MUST_CHECK struct error *slice_sort_samples(struct slice *slice);

static ALWAYS_INLINE struct context *context_entry(const struct history *history, uint32_t id)
{
	return pool_at(&history->contexts, id, sizeof(struct context));
}

/* A comm seldom has several contexts, so its last is tried first. */
static ALWAYS_INLINE bool is_last_context(const struct history *history,
					  const struct context_key *key)
{
	if (!key->comm->last_context)
		return false;

	const struct context_key *last = context_at(history, key->comm->last_context);

	return last->maps == key->maps && last->cgroup == key->cgroup && last->user == key->user &&
	       last->cmdline == key->cmdline && last->payload == key->payload &&
	       last->cgroup_id == key->cgroup_id && last->event == key->event &&
	       last->period_high == key->period_high;
}

static ALWAYS_INLINE bool slice_takes(const struct history *history, const struct slice *slice,
				      uint64_t time)
{
	return time - slice->start < SLICE_LENGTH && time >= history->sealed_until;
}

/* The slice must have the room. The sample takes over the references of @site. */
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

	struct sample value = { .offset = time - slice->start,
				.cpu = MIN(cpu, UNKNOWN_CPU),
				.context = site.context,
				.stack = site.stack,
				.period_low = period };

	/* Assigning bit-fields may read the memory first, and a fresh page then faults twice. */
	memcpy(sample, &value, sizeof(value));
}

/*
 * Does what history_add_known_sample() does, if that takes no new context, slice or room. Otherwise
 * it changes nothing, and returns false.
 */
static ALWAYS_INLINE bool history_try_known_sample(struct history *history, uint64_t time,
						   uint32_t cpu, struct context_key *context,
						   uint32_t stack, uint64_t period)
{
	struct slice *slice = history->slices.count ? *vector_last(&history->slices) : NULL;
	struct span_site site = { .context = context->comm->last_context, .stack = stack };

	context->period_high = period >> 32;
	if (UNLIKELY(!slice || !slice_takes(history, slice, time) ||
		     slice->samples.count == slice->samples.capacity ||
		     !is_last_context(history, context)))
		return false;
	context_entry(history, site.context)->link.references++;
	stack_hold(&history->stacks, stack);
	append_sample(history, slice, time, cpu, site, period);
	return true;
}
