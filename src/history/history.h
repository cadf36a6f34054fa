/*
 * Every sample and span, in slices of 100 ms.
 *
 * A slice is open until it is sealed, and queries see only sealed slices. A sample holds its
 * context and its stack, and through them its task and its binaries; evicting a slice releases
 * those. A pinned slice is never evicted, and a sealed one changes only in
 * history_drop_duplicates(). So a worker may read pinned slices and the keys of all that they refer
 * to. Everything else here is for the thread that made the history.
 *
 * A function that fails leaves the history usable, without the thing that was to be added.
 * Ranges are counted from the history's origin; all other times are those of the records.
 */
#pragma once

#include "base/clock.h"
#include "history/intake.h"
#include "history/spans.h"
#include "machine/sampled_maps.h"

#define SLICE_LENGTH (100 * MILLISECOND)
#define CONTEXT_BITS 24
#define UNKNOWN_CPU MAX_CPUS
#define NO_EVENT UINT32_MAX
/* Far beyond any real clock, and low enough that slice arithmetic cannot overflow. */
#define LATEST_TIME (UINT64_MAX - 4 * SLICE_LENGTH)

/* What a sample has in common with many others. */
struct context_key {
	struct comm *comm;
	/* Each of these is NULL if there is none, or if it is not known. */
	struct sampled_maps *maps;
	struct string *cgroup, *user, *cmdline;
	struct string *payload; /* a tracepoint's bytes, or a wait's packed facts */
	uint64_t cgroup_id;
	uint32_t event;	      /* its position in the recording, or NO_EVENT */
	uint32_t period_high; /* the half of the period that is nearly always 0 */
};

struct context {
	struct pool_link link;
	struct context_key key;
};

struct sample {
	uint64_t offset : 27; /* nanoseconds into the slice */
	uint64_t cpu : 13;
	uint64_t context : CONTEXT_BITS;
	uint32_t stack;
	uint32_t period_low;
};

/* Samples that are not in the history. */
struct losses {
	uint64_t lost;	      /* the kernel had no room for them */
	uint64_t overwritten; /* in a ring, before ptop came for them; an estimate */
	uint64_t skipped;     /* ptop could not keep up */
	uint64_t throttles;   /* times that the kernel suspended sampling */
	/*
	 * Samples of the first event that were left out to keep stack copies within the budget.
	 * They are not missing, since the periods of the others include theirs.
	 */
	uint64_t thinned;
	/* Whose samples they were. Event 0 stands for all whose samples share the rings with it. */
	uint32_t event;
};

/* What the counters counted during an interval. */
struct reading {
	struct time_range interval;
	size_t count;
	struct counter_value changes[]; /* by counter, then by CPU */
};

/* A thread took the name, or exited under it. */
struct task_event {
	struct comm *comm;
	uint64_t time;
	bool is_exit;
};

struct slice {
	uint64_t start;
	VECTOR(struct sample) samples; /* by time, once it is sealed */
	/*
	 * Where a sample's stack is shown in another form, this has the machine's. It may end
	 * early.
	 */
	u32_vector native_stacks;
	u32_vector
		counts; /* How many samples each one is the sum of. It is empty if none is a sum. */
	span_vector spans;	      /* by their ends, once it is sealed */
	struct time_range span_times; /* from the earliest start of those to the latest end */
	VECTOR(struct task_event) task_events;
	VECTOR(struct losses) losses; /* at most one for each event */
	struct reading *reading;      /* NULL if the counters were not read */
	uint32_t pins;
	bool is_out_of_order, has_long_periods;
};

typedef VECTOR(struct slice *) slice_vector;

struct history {
	struct stacks stacks;
	struct intake intake;
	struct pool contexts;
	slice_vector slices; /* by time */
	open_span_vector open_spans[SPAN_KINDS];
	span_vector spans_of_evicted; /* They reach back into slices that were pinned. */

	bool has_waits;
	uint64_t waits_since;	    /* It is 0 unless it has waits. */
	range_vector without_waits; /* later times, in order, at which none were sampled */
	pause_vector pauses;	    /* One that still goes on ends at UINT64_MAX. */

	bool has_origin;
	bool is_continuous; /* all time has a slice, so a missing one was evicted */
	range_vector gaps;  /* otherwise, what the recording says nothing about */
	uint64_t origin;    /* modulo 2^64, as an axis that is shared may begin before the boot */
	uint64_t start;	    /* If sampling began within the first slice, this is when; else 0. */
	uint64_t lead;	    /* how far it has been moved back for that */
	uint64_t end;	    /* of the last sample, or of what is sealed */
	uint64_t sealed_until;
	pthread_t owner;
	size_t sealed_bytes, pinned_bytes; /* of the slices themselves */
};

MUST_CHECK struct error *history_init(struct history *history);
void history_deinit(struct history *history);
/* For a live source. Otherwise the origin is the first time that is given a slice. */
void history_start(struct history *history, uint64_t origin);
/*
 * Nothing was sampled before @time, which lies in the first slice, so no range includes that part.
 */
void history_skip_until(struct history *history, uint64_t time);

/* Where a time of the records lies from the origin. One before the first slice counts as that. */
static inline uint64_t history_offset_of(const struct history *history, uint64_t time)
{
	return saturating_add(saturating_sub(time, history->origin + history->lead), history->lead);
}

/* The other way round. */
static inline uint64_t history_time_at(const struct history *history, uint64_t offset)
{
	return saturating_add(history->origin + history->lead,
			      saturating_sub(offset, history->lead));
}

static ALWAYS_INLINE const struct context_key *context_at(const struct history *history,
							  uint32_t id)
{
	return &((struct context *)pool_at(&history->contexts, id, sizeof(struct context)))->key;
}

/* A sample that is no wait has the state of running, and no other facts. */
static inline struct wait_facts context_wait(const struct recording *recording,
					     const struct context_key *context)
{
	bool is_wait = recording->events.items[context->event].unit == UNIT_WAIT_NANOSECONDS;

	return wait_facts_unpack(is_wait ? context->payload : NULL);
}

/*
 * Gives the caller a site to release. @chain may be empty, and @native is unless it differs from
 * @chain. Their binaries must be in use.
 */
MUST_CHECK struct error *history_intern_site(struct history *history,
					     const struct context_key *context, struct chain chain,
					     struct chain native, struct span_site *site);
void context_hold(struct history *history, uint32_t id);
void context_release(struct history *history, uint32_t id);

static ALWAYS_INLINE uint64_t sample_period(const struct sample *sample,
					    const struct context_key *context)
{
	return (uint64_t)context->period_high << 32 | sample->period_low;
}

/* Whatever comes too late for its slice is counted at the start of the first open one. */
MUST_CHECK struct error *history_slice_for(struct history *history, uint64_t time,
					   struct slice **slice);
/*
 * Fills in the context's period_high. The sample has its stack by the next history_flush(). @native
 * is empty if it is the same as @chain.
 */
MUST_CHECK struct error *history_add_sample(struct history *history, uint64_t time, uint32_t cpu,
					    struct context_key *context, struct chain chain,
					    struct chain native, uint64_t period);
/* The same for a stack that the history has. */
MUST_CHECK struct error *history_add_known_sample(struct history *history, uint64_t time,
						  uint32_t cpu, struct context_key *context,
						  uint32_t stack, uint64_t period);
/*
 * Adds one sample that stands for @count, whose periods add up to @period. It holds @site. @slice
 * must be open, have @time, and get no samples in any other way.
 */
MUST_CHECK struct error *history_add_sum(struct history *history, struct slice *slice,
					 uint64_t time, uint32_t cpu, struct span_site site,
					 uint64_t period, uint32_t count);
/* Sealing flushes too. No script function may be swept before that. */
MUST_CHECK struct error *history_flush(struct history *history);
MUST_CHECK struct error *history_add_task_event(struct history *history,
						struct task_event task_event);
MUST_CHECK struct error *history_add_losses(struct history *history, uint64_t time,
					    const struct losses *losses);
MUST_CHECK struct error *history_add_reading(struct history *history, struct time_range interval,
					     const struct counter_value *changes, size_t count);

/* Waits have been sampled since @time at the latest. */
void history_note_waits(struct history *history, uint64_t time);
/* How much of @range lies in the later times without waits. */
uint64_t history_time_without_waits(const struct history *history, struct time_range range);

/* @event is not sampled from @time on. That must be later than its earlier pauses. */
MUST_CHECK struct error *history_pause_event(struct history *history, uint32_t event,
					     uint64_t time);
void history_resume_event(struct history *history, uint32_t event, uint64_t time);
/* Takes from @rest its first part in which @event was not paused. Returns false if it has none. */
bool history_take_unpaused(const struct history *history, uint32_t event, struct time_range *rest,
			   struct time_range *part);

/* Seals the slices that end by @time. */
MUST_CHECK struct error *history_seal(struct history *history, uint64_t time);
/* Seals everything: nothing more will come, and the recording ended at @time. */
MUST_CHECK struct error *history_finish(struct history *history, uint64_t time);

/* For a finished history: counts its ranges from @lead before its own origin. */
void history_move_origin(struct history *history, uint64_t lead);
/* For a finished history without pins: keeps only the slices that overlap @range. */
void history_narrow(struct history *history, struct time_range range);
/*
 * For a finished history without pins: removes the samples of @slice for which @is_duplicate holds.
 */
void history_drop_duplicates(struct history *history, struct slice *slice,
			     bool (*is_duplicate)(void *context, const struct sample *sample),
			     void *context);

/* From the oldest slice to the end of what is sealed. */
struct time_range history_range(const struct history *history);
/* The sealed slices that overlap @range, as a view into history->slices. */
slice_vector history_slices_in(const struct history *history, struct time_range range);
/* How much of @range was recorded and is still here. */
uint64_t history_coverage(const struct history *history, struct time_range range);
/* The same without the pauses of @event. NO_EVENT has none. */
uint64_t history_event_coverage(const struct history *history, uint32_t event,
				struct time_range range);
size_t history_bytes(const struct history *history);

/*
 * Appends the slices of @range to @pinned. Each pin needs its history_unpin(), which empties that.
 */
MUST_CHECK struct error *history_pin(struct history *history, struct time_range range,
				     slice_vector *pinned);
void history_unpin(struct history *history, slice_vector *pinned);
/* Drops unpinned slices that end by @before, oldest first, while @should_evict, if given, says so.
 */
void history_evict(struct history *history, uint64_t before, bool (*should_evict)(void *context),
		   void *context);

/* How many samples were taken in the slice, which is more than it has if those are sums. */
uint64_t slice_samples_taken(const struct slice *slice);

static inline void losses_add(struct losses *sum, const struct losses *losses)
{
	sum->lost += losses->lost;
	sum->overwritten += losses->overwritten;
	sum->skipped += losses->skipped;
	sum->throttles += losses->throttles;
	sum->thinned += losses->thinned;
}

/* What the slice lacks of @event alone, or with NO_EVENT of all events. */
static inline struct losses slice_losses(const struct slice *slice, uint32_t event)
{
	struct losses sum = { .event = event };

	vector_for_each(losses, &slice->losses)
		if (event == NO_EVENT || losses->event == event)
			losses_add(&sum, losses);
	return sum;
}

static inline uint64_t losses_samples(const struct losses *losses)
{
	return losses->lost + losses->overwritten + losses->skipped;
}

static inline void counter_add(struct counter_value *sum, const struct counter_value *change)
{
	sum->value += change->value;
	sum->enabled += change->enabled;
	sum->running += change->running;
}
