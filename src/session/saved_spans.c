#include "session/saved_spans.h"

#include "session/allocation_site.h"

struct time_range saved_span_times(const struct record *record)
{
	struct time_range times = { record->time, saturating_add(record->time, 1) };
	struct cursor item;

	if (items_find(record->sample.items, ITEM_CALL, &item)) {
		times.from = saturating_sub(record->time, call_item_read(item).age);
	} else if (items_find(record->sample.items, ITEM_ALLOCATION, &item)) {
		times.from = saturating_sub(record->time, allocation_item_read(item).age);
		times.to = times.from + 1;
	}
	return times;
}

static struct error *add_releases(struct session *session, const struct record *record,
				  const struct thinned *thinned, struct cursor item)
{
	while (item.left) {
		uint64_t id = cursor_varint(&item);
		uint64_t time = saturating_sub(record->time, cursor_varint(&item));
		struct open_span *open = map_get_pointer(&session->saved_allocations, id);

		if (!open)
			continue;
		/* Where times are rough, a slice for each release would take too much memory. */
		if (session_is_thinned(session))
			time = MIN(time, thinned->time + 1);
		TRY(history_end_span(&session->history, open, time, false));
		map_remove(&session->saved_allocations, id);
	}
	return NULL;
}

static struct error *add_allocation(struct session *session, const struct record *record,
				    struct thread *thread, const struct thinned *thinned,
				    struct allocation_item allocation)
{
	bool is_block =
		session->recording.events.items[record->layout->event].unit == UNIT_HEAP_BYTES;
	struct span span = { .from = MIN(saved_span_times(record).from, LATEST_TIME - 1),
			     .value = record->sample.period * thinned->weight,
			     .kind = is_block ? SPAN_BLOCKS : SPAN_PAGES,
			     .is_from_burst = allocation.is_from_burst };
	struct open_span *open;

	if (allocation.origin)
		TRY(note_site_of(session, record, thread, allocation.origin, &span.site));
	else
		TRY(saved_site_of(session, record, thread, &span.site));

	struct error *error = history_open_span(&session->history, &span, &open);

	span_site_release(&session->history, span.site);
	TRY(error);
	return map_set_pointer(&session->saved_allocations, allocation.id, open);
}

static struct error *add_call(struct session *session, const struct record *record,
			      struct thread *thread, const struct thinned *thinned,
			      struct call_item call)
{
	struct time_range times = saved_span_times(record);
	struct span span = { .from = times.from,
			     .to = times.to,
			     .value = call.length,
			     .cpu = UNKNOWN_CPU,
			     .kind = SPAN_CALL,
			     .is_unfinished = call.is_unfinished,
			     .shares_threads = call.shares_threads,
			     .is_nested = call.is_nested };

	TRY(saved_site_of(session, record, thread, &span.site));

	struct error *error =
		history_add_span_at(&session->history, &span,
				    session_is_thinned(session) ? thinned->time : record->time);

	span_site_release(&session->history, span.site);
	return error;
}

struct error *add_saved_span(struct session *session, const struct record *record,
			     const struct thinned *thinned)
{
	struct cursor items = record->sample.items, item;
	bool is_call = !event_has_bytes(&session->recording.events.items[record->layout->event]);
	struct thread *thread;
	struct slice *slice;

	if (items_find(items, ITEM_RELEASES, &item))
		return add_releases(session, record, thinned, item);
	if (!thinned->weight || !items_find(items, is_call ? ITEM_CALL : ITEM_ALLOCATION, &item))
		return NULL;
	TRY(history_slice_for(&session->history, thinned->time, &slice));
	TRY(machine_get_thread(&session->machine, record->pid, record->tid, &thread));
	if (is_call)
		return add_call(session, record, thread, thinned, call_item_read(item));
	return add_allocation(session, record, thread, thinned, allocation_item_read(item));
}

bool awaits_saved_releases(const struct session *session)
{
	return session->history.open_spans[SPAN_BLOCKS].count;
}

struct error *finish_saved_allocations(struct session *session)
{
	struct history *history = &session->history;

	map_deinit(&session->saved_allocations);
	for (enum span_kind kind = SPAN_PAGES; kind <= SPAN_BLOCKS; kind++) {
		while (history->open_spans[kind].count) {
			struct open_span *open = *vector_last(&history->open_spans[kind]);
			struct span unfreed = open->span;

			unfreed.to = unfreed.from + 1;
			/* Any slice will do, and a new one for each would take much memory. */
			TRY(history_add_span_at(history, &unfreed,
						(*vector_last(&history->slices))->start));
			history_cancel_span(history, open);
		}
	}
	return NULL;
}
