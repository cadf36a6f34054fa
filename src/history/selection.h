/*
 * The samples and spans of a window, and the one way to go through them. A selection pins the
 * window's slices and copies the spans that reach into it from elsewhere. So it never changes, and
 * a worker may read it while the history goes on.
 */
#pragma once

#include "history/history.h"

enum selection_flags {
	SELECT_WAITS = 1 << SPAN_WAIT,
	SELECT_RSS = 1 << SPAN_RSS,
	/* These two are the allocations that begin in the window; see selection_visit_span(). */
	SELECT_PAGES = 1 << SPAN_PAGES,
	SELECT_BLOCKS = 1 << SPAN_BLOCKS,
	SELECT_CALLS = 1 << SPAN_CALL,
	SELECT_ALL_SPANS = (1 << SPAN_KINDS) - 1,
	/*
	 * The window begins where the reader's last one ended. A span can become known long after
	 * it began, and then comes whole in the window of that moment, so that each part is seen
	 * once.
	 */
	SELECT_CONTINUED = 1 << SPAN_KINDS,
};

/* Gives the flag that selects the spans of @event, or 0 if it has samples. It may be NULL. */
unsigned selection_flag_of(const struct event *event);

/* All zeroes is empty. */
struct selection {
	struct history *history;
	struct time_range times; /* by the records' clock */
	uint64_t asked_until;	 /* The window's own end, which may lie beyond the history's. */
	unsigned flags;
	uint64_t waits_since; /* Waits were sampled from this part of the window on, or it is 0. */
	pause_vector pauses;  /* These are the parts of the history's that are in the window. */
	slice_vector slices;
	slice_vector replaced_slices; /* They are only kept pinned; see selection_replace(). */
	span_vector other_spans;      /* They are open, or stored in other slices. */
	range_vector holes;	      /* They are what has been evicted from within the window. */
};

/* A sample, or the part of a span that is in the window. */
struct entry {
	struct time_range times; /* by the records' clock; a sample or allocation has no length */
	uint64_t period;	 /* for a wait, the nanoseconds that the part stands for */
	struct span_site site;
	uint32_t cpu;
	uint32_t count;		 /* It is 1, unless the entry is the sum of so many. */
	const struct span *span; /* NULL for a sample */
	/* A visitor may fetch memory for this stack of a sample that comes soon. It may be 0. */
	uint32_t later_stack;
};

typedef struct error *entry_visitor(void *context, const struct entry *entry);

/*
 * Selects what is sealed of @range, which counts from the origin. After a failure it still needs
 * selection_deinit(). Both are for the thread that owns the history.
 */
MUST_CHECK struct error *selection_init(struct selection *selection, struct history *history,
					struct time_range range, unsigned flags);
void selection_deinit(struct selection *selection);

/*
 * From now on it has @spans and nothing else, though its window stays pinned. It takes them over,
 * with the sites that they hold.
 */
void selection_replace(struct selection *selection, span_vector *spans);

static inline bool selection_is_replaced(const struct selection *selection)
{
	return selection->replaced_slices.count;
}

static inline const slice_vector *selection_pinned_slices(const struct selection *selection)
{
	return selection_is_replaced(selection) ? &selection->replaced_slices : &selection->slices;
}

/* Whether any of @span belongs to the selection. For an allocation, that is its beginning. */
bool selection_has_span(const struct selection *selection, const struct span *span);
/* Whether @allocation counts in the window, if it begins there. */
bool selection_holds(const struct selection *selection, const struct span *allocation);
/*
 * Visits the parts of @span that are in the window, if it is of a kind that was selected. Pages
 * count if they are still there at the window's end, and blocks if they were never seen to be
 * freed. Neither counts if it has lapsed before the window's end.
 */
MUST_CHECK struct error *selection_visit_span(const struct selection *selection,
					      const struct span *span, entry_visitor *visit,
					      void *context);

/* Work on a selection can be done in steps: one for each slice, and one for the other spans. */
static inline size_t selection_steps(const struct selection *selection)
{
	return selection->slices.count + 1;
}

static ALWAYS_INLINE struct entry entry_of_sample(const struct history *history,
						  const struct slice *slice, size_t index)
{
	const struct sample *sample = &slice->samples.items[index];
	struct entry entry = { .times = { slice->start + sample->offset,
					  slice->start + sample->offset },
			       .period = sample->period_low,
			       .site = { .context = sample->context, .stack = sample->stack },
			       .cpu = sample->cpu,
			       .count = 1 };

	if (UNLIKELY(slice->has_long_periods))
		entry.period = sample_period(sample, context_at(history, sample->context));
	if (UNLIKELY(index < slice->native_stacks.count))
		entry.site.native_stack = slice->native_stacks.items[index];
	if (UNLIKELY(slice->counts.count))
		entry.count = slice->counts.items[index];
	return entry;
}

static ALWAYS_INLINE size_t slice_samples_before(const struct slice *slice, uint64_t time)
{
	if (time <= slice->start || time - slice->start >= SLICE_LENGTH)
		return time <= slice->start ? 0 : slice->samples.count;
	return PARTITION_POINT(i, slice->samples.count,
			       slice->start + slice->samples.items[i].offset < time);
}

/* The stack as the machine had it, which differs from the one shown in a wait or a runtime. */
static inline uint32_t native_stack_of(struct span_site site)
{
	return site.native_stack ? site.native_stack : site.stack;
}

/* Visits the spans of one step. */
MUST_CHECK struct error *selection_visit_spans(const struct selection *selection, size_t step,
					       entry_visitor *visit, void *context);

/*
 * Visits the samples of one step in time order. It inlines the visitor. If that @reads_stacks,
 * which are seldom in the cache, they are fetched ahead.
 */
static ALWAYS_INLINE MUST_CHECK struct error *
selection_visit_samples(const struct selection *selection, size_t step, bool reads_stacks,
			entry_visitor *visit, void *context)
{
	enum { LOOKAHEAD = 16 };
	const struct history *history = selection->history;

	if (step == selection->slices.count)
		return NULL;

	/* A copy cannot be changed by the visitor, so it need not be read again for each sample. */
	const struct slice slice = *selection->slices.items[step];
	size_t end = slice_samples_before(&slice, selection->times.to);

	for (size_t i = slice_samples_before(&slice, selection->times.from); i < end; i++) {
		struct entry entry = entry_of_sample(history, &slice, i);

		if (i + LOOKAHEAD < end)
			entry.later_stack = slice.samples.items[i + LOOKAHEAD].stack;
		if (reads_stacks)
			__builtin_prefetch(stack_at(&history->stacks, entry.later_stack));
		TRY(visit(context, &entry));
	}
	return NULL;
}

/* Visits the samples of one step, and then its spans. */
MUST_CHECK struct error *selection_visit(const struct selection *selection, size_t step,
					 entry_visitor *visit, void *context);

/* Visits all of the selection's spans, in no particular order. */
MUST_CHECK struct error *selection_visit_all_spans(const struct selection *selection,
						   entry_visitor *visit, void *context);
