/*
 * Runs through the samples of a query. Each distinct context becomes a group and each distinct
 * frame a site, once; after that a sample costs two array look-ups.
 *
 * A scan pins the slices of its range, and holds each context and frame that it has met. So groups,
 * labels and sites stay valid until scan_deinit(), even after scan_unpin() and an eviction. They
 * keep the names that they had when they were made: once workspace_epoch() has changed, only a new
 * scan has the new names. Label 0 is all zeroes.
 *
 * The query's filter, text and sessions must outlive the scan. After a failure, the only thing left
 * to do with it is scan_deinit(). All of this is for the thread that owns the sessions.
 */
#pragma once

#include "base/table.h"
#include "base/units.h"
#include "query/query.h"
#include "query/wakers.h"

#define NO_SITE UINT32_MAX
#define LABEL_BITS 28
/* What a sample refers to is fetched into the cache this many samples before its turn. */
#define SCAN_LOOKAHEAD 16

enum verdict {
	VERDICT_SHOWN,
	VERDICT_HIDDEN, /* it has no row, but counts in the whole */
	VERDICT_OUT,
};

/* A frame; or with inlines, one of the functions that are active in it. */
struct site {
	const struct frame_key *frame;
	const struct function *function; /* NULL without a mapping, or if no symbol is needed */
	struct string *dso;
	struct string *symbol;	   /* NULL if none is needed */
	const struct string *path; /* of its source, if lines are needed; or NULL */
	uint32_t line;
	uint32_t label;
	uint32_t outer;	 /* the site that this one is inlined into, or NO_SITE */
	uint8_t verdict; /* enum verdict, for a sample that has it as its leaf */
	bool is_inlined, has_text;
};

/* In a scan of waits. */
struct state_times {
	uint64_t by_state[THREAD_STATES];
	uint64_t idling; /* of the idle threads that are hidden */
};

/* Of the event's samples in the range, whatever the filter. */
struct volume {
	uint64_t samples, period, idle_samples, idle_period, kernel_period;
	struct state_times states;
};

/* What a sample needs of its innermost site, in few enough bytes to stay in the cache. */
struct leaf {
	uint32_t label : LABEL_BITS;
	uint32_t verdict : 2;
	uint32_t has_text : 1;
	uint32_t is_kernel : 1;
};

struct scan_source {
	struct session *session;
	uint32_t event;
	uint32_t cpu_event;	   /* beside waits; else UINT32_MAX */
	double time_per_cycle;	   /* if that is cycles, what makes nanoseconds of its periods */
	bool shows_running;	   /* the samples of that, as for wall time */
	struct map active_threads; /* by serial, if idle ones are hidden */
	struct late_wakers wakers; /* if a key asks for them */
	slice_vector slices;
	uint32_t *group_of_context, *site_of_frame; /* 0 until known; see the functions below */
	struct leaf *leaf_of_frame;
	uint32_t context_end, frame_end; /* of those arrays */
	uint8_t *text_of_stack;		 /* see scan_stack_has_text() */
	struct trace_decoder *traces;
	struct volume volume;
};

struct scan {
	struct query query; /* its range is cut to what there is */
	VECTOR(struct scan_source) sources;
	struct table groups, labels;
	VECTOR(struct site) sites;
	VECTOR(struct string *) held;
	struct string *unknown;
	bool is_pinned;
	bool is_pending;   /* some names are still loading */
	bool skips_frames; /* the caller's to set if neither it nor the query looks at any */
};

struct scanned {
	struct scan_source *source;
	const struct sample *sample;
	const struct context_key *context;
	uint64_t time; /* from the session's origin */
	uint64_t period;
	uint32_t stack; /* the sample's, in the form that the filter asks for */
	uint32_t group, site, label;
	uint32_t coming_stack;		 /* of a later sample, to prefetch by */
	bool is_idling;			 /* the sample stands for a CPU with nothing to do */
	bool group_is_hidden, is_hidden; /* the latter by its group or by its leaf */
};

/* Needs scan_deinit() even when it fails; all zeroes is safe to deinit too. */
MUST_CHECK struct error *scan_init(struct scan *scan, const struct query *query);
void scan_deinit(struct scan *scan);
/* How many samples its slices hold, of any event. */
uint64_t scan_size(const struct scan *scan);
/* Lets its slices go, until scan_move(). */
void scan_unpin(struct scan *scan);
/* Goes to another range, and keeps the groups and sites. Names must not have changed meanwhile. */
MUST_CHECK struct error *scan_move(struct scan *scan, struct time_range range);

/*
 * Loads, in parallel, the names that the query may need, and waits for them; so that a scan of a
 * file need not be run twice.
 */
MUST_CHECK struct error *scan_prefetch(const struct query *query);

static inline const struct group *scan_group(const struct scan *scan, uint32_t group)
{
	return table_at(&scan->groups, group);
}

static inline const struct label_key *scan_label(const struct scan *scan, uint32_t label)
{
	return table_at(&scan->labels, label);
}

/* The slow halves of the inline functions. */
MUST_CHECK struct error *scan_learn_context(struct scan *scan, struct scan_source *source,
					    uint32_t context);
MUST_CHECK struct error *scan_learn_frame(struct scan *scan, struct scan_source *source,
					  uint32_t frame);
MUST_CHECK struct error *scan_split_by_cpu(struct scan *scan, uint32_t cpu, uint32_t *group);
MUST_CHECK struct error *scan_stack_has_text(struct scan *scan, struct scan_source *source,
					     uint32_t stack, bool *has_text);

/* In the form that the filter asks for. */
uint32_t scan_stack_of(const struct scan *scan, const struct scan_source *source,
		       const struct slice *slice, size_t index);
void scan_find_time_per_cycle(const struct scan *scan, struct scan_source *source);
MUST_CHECK struct error *scan_find_active(const struct scan *scan, struct scan_source *source);
/* In a scan of waits: sets the sample's period, and tells whether it counts. */
bool scan_weigh(struct scanned *scanned, struct state_times *times);

/* The innermost site of a frame. Adding a site moves the others. */
static ALWAYS_INLINE MUST_CHECK struct error *
scan_site(struct scan *scan, struct scan_source *source, uint32_t frame, uint32_t *site)
{
	if (UNLIKELY(!source->site_of_frame[frame]))
		TRY(scan_learn_frame(scan, source, frame));
	*site = source->site_of_frame[frame] - 1;
	return NULL;
}

/* An entry of group_of_context is these bits, and the group above them. */
enum {
	CONTEXT_KNOWN = 1,
	CONTEXT_OTHER_EVENT = 2,
	CONTEXT_OUT = 4,
	CONTEXT_HIDDEN = 8,
	CONTEXT_HAS_TEXT = 16,
	CONTEXT_IDLE = 32,
	CONTEXT_LONG_PERIOD = 64,
	CONTEXT_HAS_STATE = 128,
	CONTEXT_GROUP_SHIFT = 8,
};

typedef struct error *scan_visitor(void *context, const struct scanned *scanned);

static ALWAYS_INLINE struct error *scan_into(struct scan *scan, struct scanned *scanned,
					     struct volume *volume, struct state_times *states,
					     scan_visitor *visit, void *context)
{
	struct scan_source *source = scanned->source;
	const struct history *history = &source->session->history;
	const struct sample *sample = scanned->sample;
	const struct filter *filter = scan->query.filter;

	if (UNLIKELY(source->wakers.parts.count))
		scanned->sample = sample =
			late_wakers_apply(&source->wakers, history, sample, scanned->time);
	if (UNLIKELY(!source->group_of_context[sample->context]))
		TRY(scan_learn_context(scan, source, sample->context));

	uint32_t entry = source->group_of_context[sample->context];

	if (entry & CONTEXT_OTHER_EVENT)
		return NULL;

	struct leaf leaf = {};

	if (!scan->skips_frames) {
		uint32_t frame = stack_frame(&history->stacks, scanned->stack);

		TRY(scan_site(scan, source, frame, &scanned->site));
		leaf = source->leaf_of_frame[frame];
	}

	scanned->label = leaf.label;
	scanned->context = context_at(history, sample->context);
	scanned->period = UNLIKELY(entry & CONTEXT_LONG_PERIOD)
				  ? sample_period(sample, scanned->context)
				  : sample->period_low;
	if (UNLIKELY(entry & CONTEXT_HAS_STATE)) {
		/* The copy lets @scanned stay in registers for all other events. */
		struct scanned weighed = *scanned;

		if (!scan_weigh(&weighed, states))
			return NULL;
		scanned->period = weighed.period;
	}
	volume->samples++;
	volume->period += scanned->period;
	scanned->is_idling = entry & CONTEXT_IDLE;
	if (UNLIKELY(scanned->is_idling)) {
		volume->idle_samples++;
		volume->idle_period += scanned->period;
	} else {
		volume->kernel_period += leaf.is_kernel * scanned->period;
	}
	if (entry & CONTEXT_OUT || leaf.verdict == VERDICT_OUT ||
	    (filter->has_cpus && !cpu_set_has(&filter->cpus, sample->cpu)))
		return NULL;
	if (scan->query.text && !(entry & CONTEXT_HAS_TEXT) && !leaf.has_text) {
		bool has_text = false;

		if (scan->query.text_in_callers)
			TRY(scan_stack_has_text(scan, source, scanned->stack, &has_text));
		if (!has_text)
			return NULL;
	}
	scanned->group = entry >> CONTEXT_GROUP_SHIFT;
	scanned->group_is_hidden = entry & CONTEXT_HIDDEN;
	scanned->is_hidden = scanned->group_is_hidden || leaf.verdict == VERDICT_HIDDEN;
	if (UNLIKELY(scan->query.keys & KEY_BIT(SORT_CPU))) {
		uint32_t group = scanned->group; /* so that @scanned can stay in registers */

		TRY(scan_split_by_cpu(scan, sample->cpu, &group));
		scanned->group = group;
	}
	return visit(context, scanned);
}

/* Visits the sample that @scanned has the source, time and stack of, unless it is out. */
static ALWAYS_INLINE struct error *scan_one(struct scan *scan, struct scanned *scanned,
					    scan_visitor *visit, void *context)
{
	return scan_into(scan, scanned, &scanned->source->volume, &scanned->source->volume.states,
			 visit, context);
}

/* A sample leads to its stack and that to its frame, so the two are fetched in turn. */
static ALWAYS_INLINE void scan_prefetch_after(struct scanned *scanned)
{
	const struct stacks *stacks = &scanned->source->session->history.stacks;
	uint32_t frame = stack_frame(stacks, scanned->sample[SCAN_LOOKAHEAD / 2].stack);

	scanned->coming_stack = scanned->sample[SCAN_LOOKAHEAD].stack;
	__builtin_prefetch(stack_at(stacks, scanned->coming_stack));
	if (UNLIKELY(!scanned->source->site_of_frame[frame]))
		__builtin_prefetch(&frame_at(stacks, frame)->key.version);
}

/* @slice may be a bench of the one that begins at @start. */
static ALWAYS_INLINE struct error *scan_run(struct scan *scan, struct scan_source *source,
					    const struct slice *slice, uint64_t start,
					    struct volume *sum, scan_visitor *visit, void *context)
{
	struct time_range range = scan->query.range;
	const struct sample *samples = slice->samples.items;
	struct scanned scanned = { .source = source };
	struct volume volume = *sum;
	bool reshapes = scan->query.filter->is_native || scan->query.filter->folds_kernel;

	for (size_t i = 0, count = slice->samples.count; i < count; i++) {
		scanned.sample = &samples[i];
		scanned.stack = UNLIKELY(reshapes) ? scan_stack_of(scan, source, slice, i)
						   : samples[i].stack;
		scanned.time = start + samples[i].offset;
		if (i + SCAN_LOOKAHEAD < count && !scan->skips_frames)
			scan_prefetch_after(&scanned);
		if (scanned.time >= range.from && scanned.time < range.to)
			TRY(scan_into(scan, &scanned, &volume, &sum->states, visit, context));
	}
	volume.states = sum->states;
	*sum = volume;
	return NULL;
}

/* Visits the samples that are not out, and adds to @sum. Inlines the visitor. */
static ALWAYS_INLINE MUST_CHECK struct error *
scan_slice(struct scan *scan, struct scan_source *source, const struct slice *slice,
	   struct volume *sum, scan_visitor *visit, void *context)
{
	uint64_t start = slice->start - source->session->history.origin;
	size_t benches = event_has_waits(scan->query.event.event) ? slice->benches.count : 0;

	for (size_t i = 0; i <= benches; i++)
		TRY(scan_run(scan, source, i < benches ? slice->benches.items[i] : slice, start,
			     sum, visit, context));
	return NULL;
}

/* The same for all the samples, session by session, in time order. Once for each range. */
static ALWAYS_INLINE MUST_CHECK struct error *scan_samples(struct scan *scan, scan_visitor *visit,
							   void *context)
{
	vector_for_each(source, &scan->sources)
		vector_for_each(slice, &source->slices)
			TRY(scan_slice(scan, source, *slice, &source->volume, visit, context));
	return NULL;
}
