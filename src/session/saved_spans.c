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

struct release take_saved_release(struct cursor *item, uint64_t time)
{
	struct release release = { .id = cursor_varint(item) };

	release.time = saturating_sub(time, cursor_varint(item));
	return release;
}

struct error *release_saved_allocation(struct session *session, struct release release)
{
	struct open_span *open = map_get_pointer(&session->saved_allocations, release.id);

	if (!open)
		return NULL;
	TRY(history_end_span(&session->history, open, release.time, false));
	map_remove(&session->saved_allocations, release.id);
	return NULL;
}

struct error *open_saved_allocation(struct session *session, const struct span *span, uint64_t id)
{
	struct open_span *open;

	TRY(history_open_span(&session->history, span, &open));
	return map_set_pointer(&session->saved_allocations, id, open);
}

static struct error *add_releases(struct session *session, const struct record *record,
				  struct cursor item)
{
	while (item.left)
		TRY(release_saved_allocation(session, take_saved_release(&item, record->time)));
	return NULL;
}

static struct error *add_allocation(struct session *session, const struct record *record,
				    struct thread *thread, struct allocation_item allocation)
{
	bool is_block =
		session->recording.events.items[record->layout->event].unit == UNIT_HEAP_BYTES;
	struct span span = { .from = MIN(saved_span_times(record).from, LATEST_TIME - 1),
			     .value = record->sample.period,
			     .kind = is_block ? SPAN_BLOCKS : SPAN_PAGES,
			     .is_from_burst = allocation.is_from_burst };

	if (allocation.origin)
		TRY(note_site_of(session, record, thread, allocation.origin, &span.site));
	else
		TRY(saved_site_of(session, record, thread, &span.site));

	struct error *error = open_saved_allocation(session, &span, allocation.id);

	span_site_release(&session->history, span.site);
	return error;
}

static struct error *add_call(struct session *session, const struct record *record,
			      struct thread *thread, struct call_item call)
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

	struct error *error = history_add_span_at(&session->history, &span, record->time);

	span_site_release(&session->history, span.site);
	return error;
}

struct error *add_saved_span(struct session *session, const struct record *record, bool is_wanted)
{
	struct cursor items = record->sample.items, item;
	bool is_call = !event_has_bytes(&session->recording.events.items[record->layout->event]);
	struct thread *thread;
	struct slice *slice;

	if (items_find(items, ITEM_RELEASES, &item))
		return add_releases(session, record, item);
	if (!is_wanted || !items_find(items, is_call ? ITEM_CALL : ITEM_ALLOCATION, &item))
		return NULL;
	if (!session->history.has_origin)
		TRY(history_slice_for(&session->history, record->time, &slice));
	TRY(machine_get_thread(&session->machine, record->pid, record->tid, &thread));
	if (is_call)
		return add_call(session, record, thread, call_item_read(item));
	return add_allocation(session, record, thread, allocation_item_read(item));
}

bool awaits_saved_releases(const struct session *session)
{
	return session->history.open_spans[SPAN_BLOCKS].count;
}

struct error *lapse_saved_allocations(struct session *session, uint64_t time)
{
	struct history *history = &session->history;

	map_deinit(&session->saved_allocations);
	for (enum span_kind kind = SPAN_PAGES; kind <= SPAN_BLOCKS; kind++) {
		while (history->open_spans[kind].count) {
			struct open_span *open = *vector_last(&history->open_spans[kind]);

			open->span.has_lapsed = true;
			TRY(history_end_span(history, open, time, false));
		}
	}
	return NULL;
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
