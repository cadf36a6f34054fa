/*
 * Runs through the samples and waits of a query. Each distinct context becomes a group and each
 * distinct frame a site, once; after that a sample costs two array look-ups.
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
#include "history/selection.h"
#include "query/own_code.h"
#include "query/query.h"
#include "query/script_names.h"
#include "query/slow_calls.h"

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
	uint64_t idling, idle_waits; /* the time and the number of those that are folded away */
	bool has_parked_go_threads;
};

/* Of the event's samples in the range, whatever the filter. */
struct volume {
	uint64_t samples, period, idle_samples, idle_period, kernel_period;
	struct state_times states;
};

/* It leaves out the states, which only waits have. */
static inline void volume_add(struct volume *sum, const struct volume *part)
{
	sum->samples += part->samples;
	sum->period += part->period;
	sum->idle_samples += part->idle_samples;
	sum->idle_period += part->idle_period;
	sum->kernel_period += part->kernel_period;
}

/* What a sample needs of its innermost frame, in few enough bytes to stay in the cache. */
struct leaf {
	uint32_t site; /* The innermost, plus 1. It is 0 until the frame has been met. */
	uint32_t label : LABEL_BITS;
	uint32_t verdict : 2;
	uint32_t has_text : 1;
	uint32_t is_kernel : 1;
};

struct scan_source {
	struct session *session;
	uint32_t event;
	uint32_t cpu_event;    /* beside waits; else UINT32_MAX */
	double time_per_cycle; /* if that is cycles, what makes nanoseconds of its periods */
	bool shows_running;    /* the samples of that, as for wall time */
	bool is_of_wall_time;
	struct map idle_waits; /* by context and stack, if they are hidden */
	struct own_code own_code;
	struct selection selection;
	struct slow_calls *slow_calls; /* NULL unless the filter goes by them */
	uint32_t *group_of_context;    /* 0 until known; see the enum below */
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
	struct script_names script_names;
	bool tells_files_apart; /* Not for a comparison, whose other side may have other files. */
	bool is_pinned;
	bool is_plain;	   /* It has none of the rarer filters or keys, and is not of spans. */
	bool is_pending;   /* some names are still loading */
	bool skips_frames; /* the caller's to set if neither it nor the query looks at any */
};

struct scanned {
	struct scan_source *source;
	const struct entry *entry;
	const struct context_key *context;
	/*
	 * It counts from the session's origin; for a wait, of the start of its part in the range.
	 */
	uint64_t time;
	uint64_t period;
	uint32_t stack; /* the sample's, in the form that the filter asks for */
	uint32_t group, site, label;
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

/* These two are for the files of the scan itself. The scan holds the string. */
MUST_CHECK struct error *scan_intern(struct scan *scan, const char *text, struct string **string);
/* Without @names, any is wanted. */
bool name_is_wanted(const text_vector *names, const char *name);

/*
 * Makes the sites of a step's leaves side by side, which is quicker than one by one as they are
 * visited. It changes no result.
 */
MUST_CHECK struct error *scan_learn_leaves(struct scan *scan, struct scan_source *source,
					   size_t step);

/* The slow halves of the inline functions. */
MUST_CHECK struct error *scan_learn_context(struct scan *scan, struct scan_source *source,
					    uint32_t context);
MUST_CHECK struct error *scan_learn_frame(struct scan *scan, struct scan_source *source,
					  uint32_t frame);
MUST_CHECK struct error *scan_split_by_cpu(struct scan *scan, uint32_t cpu, uint32_t *group);
MUST_CHECK struct error *scan_stack_has_text(struct scan *scan, struct scan_source *source,
					     uint32_t stack, bool *has_text);

/* Gives the label of a site, but for its source line. */
struct label_key scan_label_of(const struct scan *scan, const struct site *site);
/* In the form that the filter asks for. */
MUST_CHECK struct error *scan_stack_of(struct scan *scan, struct scan_source *source,
				       struct span_site site, uint32_t *stack);
/* A site for the system call that a wait ends in, which no frame stands for. */
MUST_CHECK struct error *scan_add_call_site(struct scan *scan, const char *name, uint32_t *site);
/* Whether @symbol is what a user means by @name, which may be a glob. */
bool symbol_matches(const char *name, const char *symbol);
void scan_find_time_per_cycle(const struct scan *scan, struct scan_source *source);
/* In a scan of waits: makes the entry's period nanoseconds, and tells whether it counts. */
bool scan_weigh(const struct scan_source *source, struct entry *entry, struct state_times *times);

/* The innermost site of a frame. Adding a site moves the others. */
static ALWAYS_INLINE MUST_CHECK struct error *
scan_site(struct scan *scan, struct scan_source *source, uint32_t frame, uint32_t *site)
{
	if (UNLIKELY(!source->leaf_of_frame[frame].site))
		TRY(scan_learn_frame(scan, source, frame));
	*site = source->leaf_of_frame[frame].site - 1;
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
	CONTEXT_HAS_STATE = 64,
	CONTEXT_GROUP_SHIFT = 8,
};

typedef struct error *scan_visitor(void *context, const struct scanned *scanned);

/* This visitor is for a scan that wants only the volume. */
struct error *scan_ignore(void *context, const struct scanned *scanned);

/* Adds the entry to @volume, and visits it unless it is out. */
static ALWAYS_INLINE struct error *scan_into(struct scan *scan, bool is_plain,
					     struct scan_source *source, const struct entry *entry,
					     struct volume *volume, scan_visitor *visit,
					     void *context)
{
	const struct history *history = &source->session->history;
	const struct filter *filter = scan->query.filter;

	if (UNLIKELY(!source->group_of_context[entry->site.context]))
		TRY(scan_learn_context(scan, source, entry->site.context));

	uint32_t flags = source->group_of_context[entry->site.context];
	struct scanned scanned = { .source = source,
				   .entry = entry,
				   .context = context_at(history, entry->site.context),
				   .time = entry->times.from - history->origin,
				   .period = entry->period,
				   .stack = entry->site.stack,
				   .group = flags >> CONTEXT_GROUP_SHIFT,
				   .is_idling = flags & CONTEXT_IDLE,
				   .group_is_hidden = flags & CONTEXT_HIDDEN };
	struct leaf leaf = {};

	if (flags & CONTEXT_OTHER_EVENT)
		return NULL;
	if (!is_plain && filter_changes_stacks(filter)) {
		uint32_t stack;

		TRY(scan_stack_of(scan, source, entry->site, &stack));
		scanned.stack = stack;
	}
	if (!scan->skips_frames) {
		uint32_t frame = stack_frame(&history->stacks, scanned.stack);

		if (UNLIKELY(!source->leaf_of_frame[frame].site))
			TRY(scan_learn_frame(scan, source, frame));
		leaf = source->leaf_of_frame[frame];
		scanned.site = leaf.site - 1;
	}
	if (!is_plain && flags & CONTEXT_HAS_STATE) {
		struct entry copy = *entry;

		if (!scan_weigh(source, &copy, &volume->states))
			return NULL;
		scanned.period = copy.period;
	}
	volume->samples += entry->count;
	volume->period += scanned.period;
	if (UNLIKELY(scanned.is_idling)) {
		volume->idle_samples += entry->count;
		volume->idle_period += scanned.period;
	} else {
		volume->kernel_period += leaf.is_kernel * scanned.period;
	}
	if (flags & CONTEXT_OUT || leaf.verdict == VERDICT_OUT ||
	    (!is_plain && filter->has_cpus && !cpu_set_has(&filter->cpus, entry->cpu)))
		return NULL;
	if (!is_plain && scan->query.text && !(flags & CONTEXT_HAS_TEXT) && !leaf.has_text) {
		bool has_text = false;

		if (scan->query.text_in_callers)
			TRY(scan_stack_has_text(scan, source, scanned.stack, &has_text));
		if (!has_text)
			return NULL;
	}
	scanned.label = leaf.label;
	scanned.is_hidden = scanned.group_is_hidden || leaf.verdict == VERDICT_HIDDEN;
	if (!is_plain && scan->query.keys & KEY_BIT(SORT_CPU)) {
		uint32_t group = scanned.group;

		TRY(scan_split_by_cpu(scan, entry->cpu, &group));
		scanned.group = group;
	}
	return visit(context, &scanned);
}

/* The same for any scan, with nothing inlined. A wait may be visited in several parts. */
MUST_CHECK struct error *scan_entry(struct scan *scan, struct scan_source *source,
				    const struct entry *entry, struct volume *volume,
				    scan_visitor *visit, void *context);

struct scan_pass {
	struct scan *scan;
	struct scan_source *source;
	struct volume *volume;
	scan_visitor *visit;
	void *context;
};

static ALWAYS_INLINE struct error *scan_plain_sample(void *context, const struct entry *entry)
{
	const struct scan_pass *pass = context;

	return scan_into(pass->scan, true, pass->source, entry, pass->volume, pass->visit,
			 pass->context);
}

/* The same as the next, for any scan, with nothing inlined. */
MUST_CHECK struct error *scan_any_step(struct scan *scan, struct scan_source *source, size_t step,
				       struct volume *sum, scan_visitor *visit, void *context);

/*
 * Visits what is not out in one step of the source's selection, and adds to @sum. Inlines the
 * visitor.
 */
static ALWAYS_INLINE MUST_CHECK struct error *scan_step(struct scan *scan,
							struct scan_source *source, size_t step,
							struct volume *sum, scan_visitor *visit,
							void *context)
{
	if (!scan->is_plain)
		return scan_any_step(scan, source, step, sum, visit, context);

	/* Only inlined code gets the addresses of these two, so they can stay in registers. */
	struct volume volume = *sum;
	struct scan_pass pass = { .scan = scan,
				  .source = source,
				  .volume = &volume,
				  .visit = visit,
				  .context = context };

	TRY(selection_visit_samples(&source->selection, step, !scan->skips_frames,
				    scan_plain_sample, &pass));
	*sum = volume;
	return NULL;
}

/* The same for all steps, session by session. Call it once for each range. */
MUST_CHECK struct error *scan_samples(struct scan *scan, scan_visitor *visit, void *context);
