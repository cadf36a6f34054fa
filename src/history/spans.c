#include "history/history.h"

void span_site_hold(struct history *history, struct span_site site)
{
	context_hold(history, site.context);
	stack_hold(&history->stacks, site.stack);
	stack_hold(&history->stacks, site.native_stack);
}

void span_site_release(struct history *history, struct span_site site)
{
	stack_release(&history->stacks, site.native_stack);
	stack_release(&history->stacks, site.stack);
	if (site.context)
		context_release(history, site.context);
}

void spans_release(struct history *history, span_vector *spans)
{
	vector_for_each(span, spans)
		span_site_release(history, span->site);
	vector_free(spans);
}

static struct error *store(struct history *history, struct span span, uint64_t time)
{
	struct slice *slice;

	span.to = MIN(span.to, LATEST_TIME);
	if (!history->has_origin)
		TRY(history_slice_for(history, span.from, &slice));
	span.from = MAX(span.from, MAX(history->origin, history->start));
	if (span.from >= span.to)
		return NULL;
	TRY(history_slice_for(history, time, &slice));
	TRY(vector_push(&slice->spans, span));
	span_site_hold(history, span.site);
	slice->span_times =
		time_range_union(slice->span_times, (struct time_range){ span.from, span.to });
	if (span.kind == SPAN_WAIT) {
		history_note_waits(history, span.from);
		history->end = MAX(history->end, span.to);
	}
	return NULL;
}

struct error *history_add_span_at(struct history *history, const struct span *span, uint64_t time)
{
	struct span copy = *span;

	if (!span->is_sum)
		copy.known_since = history->sealed_until;
	return store(history, copy, time);
}

struct error *history_add_span(struct history *history, const struct span *span)
{
	return history_add_span_at(history, span, saturating_sub(span->to, 1));
}

struct error *history_open_span(struct history *history, const struct span *span,
				struct open_span **result)
{
	open_span_vector *list = &history->open_spans[span->kind];
	struct open_span *open;

	TRY(vector_reserve(list, list->count + 1));
	TRY_ALLOC(open = malloc(sizeof(*open)));
	*open = (struct open_span){ .span = *span, .position = list->count };
	open->span.from = MAX(span->from, MAX(history->origin, history->start));
	open->span.to = STILL_OPEN;
	open->span.known_since = history->sealed_until;
	open->span.cpu = UNKNOWN_CPU;
	open->span.is_unfinished = true;
	span_site_hold(history, span->site);
	if (span->kind == SPAN_WAIT)
		history_note_waits(history, open->span.from);
	list->items[list->count++] = *result = open;
	return NULL;
}

void history_cancel_span(struct history *history, struct open_span *open)
{
	open_span_vector *list = &history->open_spans[open->span.kind];
	struct open_span *last = list->items[--list->count];

	last->position = open->position;
	list->items[last->position] = last;
	span_site_release(history, open->span.site);
	free(open);
}

struct error *history_close_span(struct history *history, struct open_span *open,
				 const struct span *ended)
{
	struct span copy = *ended;

	assert(ended->to != STILL_OPEN);
	copy.known_since = open->span.known_since;
	TRY(store(history, copy, saturating_sub(copy.to, 1)));
	history_cancel_span(history, open);
	return NULL;
}

struct error *history_end_span(struct history *history, struct open_span *open, uint64_t time,
			       bool is_unfinished)
{
	struct span ended = open->span;

	ended.to = MAX(time, ended.from + span_is_allocation(&ended));
	ended.is_unfinished = is_unfinished;
	return history_close_span(history, open, &ended);
}

struct error *spans_keep_before(struct history *history, struct slice *slice, uint64_t time)
{
	span_vector *kept = &history->spans_of_evicted;

	if (!slice->spans.count || slice->span_times.from >= time)
		return NULL;
	TRY(vector_reserve(kept, kept->count + slice->spans.count));
	vector_for_each(span, &slice->spans) {
		if (span->from >= time)
			continue;
		kept->items[kept->count++] = *span;
		span_site_hold(history, span->site);
	}
	return NULL;
}

void spans_drop_unneeded(struct history *history)
{
	span_vector *spans = &history->spans_of_evicted;
	size_t kept = 0;

	vector_for_each(span, spans) {
		struct time_range range = { history_offset_of(history, span->from),
					    history_offset_of(history, span->to) };

		if (history_slices_in(history, range).count)
			spans->items[kept++] = *span;
		else
			span_site_release(history, span->site);
	}
	spans->count = kept;
	vector_shrink(spans);
}

void history_lapse_allocations(struct history *history, uint64_t time,
			       bool (*is_chosen)(void *argument, uint32_t context), void *argument)
{
	vector_for_each(slice, &history->slices) {
		vector_for_each(span, &(*slice)->spans) {
			bool is_held = span->is_unfinished || (span->has_lapsed && span->to > time);

			if (!span_is_allocation(span) || !is_held ||
			    (is_chosen && !is_chosen(argument, span->site.context)))
				continue;
			span->to = MAX(time, span->from + 1);
			span->is_unfinished = false;
			span->has_lapsed = true;
		}
	}
}

void spans_end_at(struct history *history, uint64_t time)
{
	vector_for_each(slice, &history->slices)
		vector_for_each(span, &(*slice)->spans)
			span->is_unfinished |= span->has_lapsed && span->to >= time;
}

/* Appends the parts of @span that lie outside @times. */
static struct error *add_remains(span_vector *remains, const struct span *span,
				 const range_vector *times)
{
	struct time_range rest = { span->from, span->to }, part;

	if (span->kind != SPAN_WAIT) {
		uint64_t moment = span->kind == SPAN_CALL ? span->to - 1 : span->from;

		rest = (struct time_range){ moment, moment + 1 };
		return take_part_outside(&rest, times, &part) ? vector_push(remains, *span) : NULL;
	}
	while (take_part_outside(&rest, times, &part)) {
		struct span remain = *span;

		remain.from = part.from;
		remain.to = part.to;
		remain.value = span->value ? MAX(span_weight(span, part), 1) : 0;
		remain.is_unfinished |= part.to != span->to;
		TRY(vector_push(remains, remain));
	}
	return NULL;
}

struct error *history_cut_spans(struct history *history, enum span_kind kind,
				const range_vector *times,
				bool (*is_duplicate)(void *argument, uint32_t context),
				void *argument, uint64_t *count)
{
	static const range_vector nothing;

	vector_for_each(slice, &history->slices) {
		AUTO_VECTOR span_vector remains = {};

		assert(!(*slice)->pins);
		vector_for_each(span, &(*slice)->spans) {
			bool is_cut =
				span->kind == kind && is_duplicate(argument, span->site.context);
			size_t before = remains.count;

			TRY(add_remains(&remains, span, is_cut ? times : &nothing));
			*count += remains.count == before ||
				  remains.items[before].from != span->from ||
				  remains.items[before].to != span->to;
		}
		vector_for_each(span, &remains)
			span_site_hold(history, span->site);
		spans_release(history, &(*slice)->spans);
		(*slice)->spans = remains;
		remains.items = NULL;
	}
	return NULL;
}
