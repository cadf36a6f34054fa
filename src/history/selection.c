#include "history/selection.h"

unsigned selection_flag_of(const struct event *event)
{
	if (!event_has_spans(event))
		return 0;
	if (event_has_bytes(event))
		return event->unit == UNIT_HEAP_BYTES ? SELECT_BLOCKS : SELECT_PAGES;
	return event_has_waits(event) ? SELECT_WAITS : SELECT_CALLS;
}

/* The time of @span that belongs to the selection, with any holes still in it. */
static struct time_range times_in(const struct selection *selection, const struct span *span)
{
	struct time_range window = selection->times;

	if (!(selection->flags & 1u << span->kind))
		return (struct time_range){};
	if (selection->flags & SELECT_CONTINUED && span->known_since >= window.to)
		return (struct time_range){};
	if (selection->flags & SELECT_CONTINUED && span->known_since >= window.from)
		window.from = 0;

	uint64_t to = span_is_allocation(span) ? span->from + 1 : span->to;

	return time_range_overlap(window, (struct time_range){ span->from, to });
}

bool selection_has_span(const struct selection *selection, const struct span *span)
{
	return time_range_length(times_in(selection, span));
}

static struct error *copy_span(struct selection *selection, const struct span *span)
{
	if (!selection_has_span(selection, span))
		return NULL;
	TRY(vector_push(&selection->other_spans, *span));
	span_site_hold(selection->history, span->site);
	return NULL;
}

static struct error *copy_other_spans(struct selection *selection)
{
	const struct history *history = selection->history;
	struct time_range times = selection->times;

	for (enum span_kind kind = 0; kind < SPAN_KINDS; kind++)
		for (size_t i = 0;
		     selection->flags & 1u << kind && i < history->open_spans[kind].count; i++)
			TRY(copy_span(selection, &history->open_spans[kind].items[i]->span));
	vector_for_each(span, &history->spans_of_evicted)
		TRY(copy_span(selection, span));
	for (size_t i = history->slices.count; i--;) {
		const struct slice *slice = history->slices.items[i];
		bool is_before = slice->start + SLICE_LENGTH <= times.from;

		/* Live, no span is stored before its end. */
		if (is_before && history->is_continuous)
			break;
		if ((!is_before && slice->start < times.to) || slice->span_times.from >= times.to)
			continue;
		vector_for_each(span, &slice->spans)
			TRY(copy_span(selection, span));
	}
	return NULL;
}

static struct error *find_holes(struct selection *selection)
{
	uint64_t covered = selection->times.from;

	vector_for_each(slice, &selection->slices) {
		if ((*slice)->start > covered)
			TRY(vector_push(&selection->holes,
					(struct time_range){ covered, (*slice)->start }));
		covered = (*slice)->start + SLICE_LENGTH;
	}
	if (covered >= selection->times.to)
		return NULL;
	return vector_push(&selection->holes, (struct time_range){ covered, selection->times.to });
}

static struct error *copy_pauses(struct selection *selection)
{
	vector_for_each(pause, &selection->history->pauses) {
		struct time_range times = time_range_overlap(pause->times, selection->times);

		if (time_range_length(times))
			TRY(vector_push(&selection->pauses,
					(struct event_pause){ times, pause->event }));
	}
	return NULL;
}

struct error *selection_init(struct selection *selection, struct history *history,
			     struct time_range range, unsigned flags)
{
	*selection = (struct selection){ .history = history,
					 .asked_until = saturating_add(history->origin, range.to),
					 .flags = flags };
	range = time_range_overlap(range, history_range(history));
	if (!time_range_length(range))
		return NULL;
	selection->times =
		(struct time_range){ history->origin + range.from, history->origin + range.to };
	if (history->has_waits && history->waits_since < selection->times.to)
		selection->waits_since = MAX(history->waits_since, selection->times.from);
	TRY(copy_pauses(selection));
	TRY(history_pin(history, range, &selection->slices));
	if (!(flags & SELECT_ALL_SPANS))
		return NULL;
	if (history->is_continuous)
		TRY(find_holes(selection));
	return copy_other_spans(selection);
}

void selection_deinit(struct selection *selection)
{
	if (!selection->history)
		return;
	history_unpin(selection->history, &selection->slices);
	history_unpin(selection->history, &selection->replaced_slices);
	spans_release(selection->history, &selection->other_spans);
	vector_free(&selection->holes);
	vector_free(&selection->pauses);
}

void selection_replace(struct selection *selection, span_vector *spans)
{
	assert(!selection->replaced_slices.count);
	selection->replaced_slices = TAKE_OR(selection->slices, (slice_vector){});
	spans_release(selection->history, &selection->other_spans);
	selection->other_spans = TAKE_OR(*spans, (span_vector){});
	vector_free(&selection->holes);
}

bool selection_holds(const struct selection *selection, const struct span *allocation)
{
	if (allocation->is_unfinished)
		return true;
	if (allocation->has_lapsed)
		return allocation->to >= selection->asked_until;
	return allocation->kind == SPAN_PAGES && allocation->to >= selection->times.to;
}

static uint64_t period_of(const struct span *span, struct time_range part)
{
	if (span->kind == SPAN_WAIT || span->is_sum)
		return span_weight(span, part);
	return span->kind == SPAN_CALL ? time_range_length(part) : span->value;
}

struct error *selection_visit_span(const struct selection *selection, const struct span *span,
				   entry_visitor *visit, void *context)
{
	struct time_range rest = times_in(selection, span);
	struct entry entry = { .site = span->site,
			       .cpu = span->cpu,
			       .count = span->is_sum ? span->count : 1,
			       .span = span };

	if (span_is_allocation(span) && !selection_holds(selection, span))
		return NULL;
	while (take_part_outside(&rest, &selection->holes, &entry.times)) {
		entry.period = period_of(span, entry.times);
		if (span_is_allocation(span))
			entry.times.to = entry.times.from;
		TRY(visit(context, &entry));
	}
	return NULL;
}

struct error *selection_visit_spans(const struct selection *selection, size_t step,
				    entry_visitor *visit, void *context)
{
	const span_vector *spans = step < selection->slices.count
					   ? &selection->slices.items[step]->spans
					   : &selection->other_spans;

	for (size_t i = 0; selection->flags && i < spans->count; i++)
		TRY(selection_visit_span(selection, &spans->items[i], visit, context));
	return NULL;
}

struct error *selection_visit_all_spans(const struct selection *selection, entry_visitor *visit,
					void *context)
{
	for (size_t step = 0; step < selection_steps(selection); step++)
		TRY(selection_visit_spans(selection, step, visit, context));
	return NULL;
}

struct error *selection_visit(const struct selection *selection, size_t step, entry_visitor *visit,
			      void *context)
{
	TRY(selection_visit_samples(selection, step, true, visit, context));
	return selection_visit_spans(selection, step, visit, context);
}
