/*
 * Runs through the samples of a query. Each distinct context becomes a group and each distinct
 * frame a site, once; after that a sample costs two array look-ups. A scan pins its slices, so all
 * that it points to stays valid until scan_deinit().
 */
#pragma once

#include "base/table.h"
#include "base/units.h"
#include "query/query.h"

#define NO_SITE UINT32_MAX
/* What a sample refers to is fetched into the cache this many samples before its turn. */
#define SCAN_LOOKAHEAD 16

/* The values of the keys that are not FRAME_KEYS. Those that the query lacks are zero. */
struct group {
	struct string *comm, *cgroup, *trace;
	const struct comm *period;
	int32_t pid, tid;
	uint64_t cpu;
};

/* The values of the FRAME_KEYS. Label 0 is all zeroes. */
struct label_key {
	struct string *dso, *symbol, *srcline;
	uint64_t twin;
};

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
	struct string *symbol; /* NULL if none is needed */
	uint32_t label;
	uint32_t outer;	 /* the site that this one is inlined into, or NO_SITE */
	uint8_t verdict; /* enum verdict, for a sample that has it as its leaf */
	bool is_inlined, has_text;
};

/* Of the event's samples in the range, whatever the filter. */
struct volume {
	uint64_t samples, period, idle_samples, idle_period, kernel_period;
};

struct source {
	struct session *session;
	uint32_t event;
	slice_vector slices;
	uint32_t *group_of_context, *site_of_frame; /* 0 until known; see the functions below */
	struct trace_decoder *traces;
	struct volume volume;
};

struct scan {
	struct query query; /* its range is cut to what there is */
	VECTOR(struct source) sources;
	struct table groups, labels;
	VECTOR(struct site) sites;
	VECTOR(struct string *) held;
	struct string *unknown;
	bool is_pending; /* some names are still loading */
};

struct scanned {
	struct source *source;
	const struct sample *sample;
	const struct context_key *context;
	uint64_t time; /* from the session's origin */
	uint64_t period;
	uint32_t group, site;
	uint32_t coming_stack;		 /* of a later sample, to prefetch by */
	bool group_is_hidden, is_hidden; /* the latter by its group or by its leaf */
};

/* Needs scan_deinit() even when it fails; all zeroes is safe to deinit too. */
MUST_CHECK struct error *scan_init(struct scan *scan, const struct query *query);
void scan_deinit(struct scan *scan);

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
MUST_CHECK struct error *scan_learn_context(struct scan *scan, struct source *source,
					    uint32_t context);
MUST_CHECK struct error *scan_learn_frame(struct scan *scan, struct source *source, uint32_t frame);
MUST_CHECK struct error *scan_split_by_cpu(struct scan *scan, uint32_t cpu, uint32_t *group);

/* The innermost site of a frame. Adding a site moves the others. */
static ALWAYS_INLINE MUST_CHECK struct error *scan_site(struct scan *scan, struct source *source,
							uint32_t frame, uint32_t *site)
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
	CONTEXT_GROUP_SHIFT = 6,
};

typedef struct error *scan_visitor(void *context, const struct scanned *scanned);

static ALWAYS_INLINE struct error *scan_one(struct scan *scan, struct scanned *scanned,
					    scan_visitor *visit, void *context)
{
	struct source *source = scanned->source;
	const struct history *history = &source->session->history;
	const struct sample *sample = scanned->sample;
	const struct filter *filter = scan->query.filter;

	if (UNLIKELY(!source->group_of_context[sample->context]))
		TRY(scan_learn_context(scan, source, sample->context));

	uint32_t entry = source->group_of_context[sample->context];

	if (entry & CONTEXT_OTHER_EVENT)
		return NULL;
	TRY(scan_site(scan, source, stack_at(&history->stacks, sample->stack)->key.frame,
		      &scanned->site));

	const struct site *site = &scan->sites.items[scanned->site];

	scanned->context = context_at(history, sample->context);
	scanned->period = sample_period(sample, scanned->context);
	source->volume.samples++;
	source->volume.period += scanned->period;
	if (UNLIKELY(entry & CONTEXT_IDLE)) {
		source->volume.idle_samples++;
		source->volume.idle_period += scanned->period;
	} else if (frame_is_kernel(site->frame)) {
		source->volume.kernel_period += scanned->period;
	}
	if (entry & CONTEXT_OUT || site->verdict == VERDICT_OUT ||
	    (filter->has_cpus && !cpu_set_has(&filter->cpus, sample->cpu)))
		return NULL;
	if (scan->query.text && !(entry & CONTEXT_HAS_TEXT) && !site->has_text)
		return NULL;
	scanned->group = entry >> CONTEXT_GROUP_SHIFT;
	scanned->group_is_hidden = entry & CONTEXT_HIDDEN;
	scanned->is_hidden = scanned->group_is_hidden || site->verdict == VERDICT_HIDDEN;
	if (scan->query.keys & KEY_BIT(SORT_CPU))
		TRY(scan_split_by_cpu(scan, sample->cpu, &scanned->group));
	return visit(context, scanned);
}

/* Visits the samples that are not out, session by session, in time order. Inlines the visitor. */
static ALWAYS_INLINE MUST_CHECK struct error *scan_samples(struct scan *scan, scan_visitor *visit,
							   void *context)
{
	struct time_range range = scan->query.range;

	vector_for_each(source, &scan->sources) {
		struct scanned scanned = { .source = source };

		source->volume = (struct volume){};
		vector_for_each(slice, &source->slices) {
			uint64_t start = (*slice)->start - source->session->history.origin;

			vector_for_each(sample, &(*slice)->samples) {
				scanned.coming_stack =
					sample[MIN(SCAN_LOOKAHEAD,
						   vector_last(&(*slice)->samples) - sample)]
						.stack;
				__builtin_prefetch(stack_at(&source->session->history.stacks,
							    scanned.coming_stack));
				scanned.sample = sample;
				scanned.time = start + sample->offset;
				if (scanned.time >= range.from && scanned.time < range.to)
					TRY(scan_one(scan, &scanned, visit, context));
			}
		}
	}
	return NULL;
}

/* The value of @key as text, unescaped. A number is formatted into @scratch. */
const char *key_text(const struct group *group, const struct label_key *label, enum sort_key key,
		     struct label *scratch);
/* Whether the value of any of @keys contains @text, whatever the case. */
bool keys_contain(const struct group *group, const struct label_key *label, uint32_t keys,
		  const char *text);
