/* Tells which times were measured, given gaps, evictions and paused events. */
#include "history/history.h"

void history_note_waits(struct history *history, uint64_t time)
{
	history->waits_since = history->has_waits ? MIN(history->waits_since, time) : time;
	history->has_waits = true;
}

uint64_t history_time_without_waits(const struct history *history, struct time_range range)
{
	const range_vector *all = &history->without_waits;
	struct time_range times = { history_time_at(history, range.from),
				    history_time_at(history, range.to) };
	uint64_t length = 0;

	for (size_t at = PARTITION_POINT(i, all->count, all->items[i].to <= times.from);
	     at < all->count && all->items[at].from < times.to; at++)
		length += time_range_length(time_range_overlap(all->items[at], times));
	return length;
}

struct error *history_pause_event(struct history *history, uint32_t event, uint64_t time)
{
	return vector_push(&history->pauses, (struct event_pause){ { time, UINT64_MAX }, event });
}

void history_resume_event(struct history *history, uint32_t event, uint64_t time)
{
	vector_for_each(pause, &history->pauses)
		if (pause->event == event && pause->times.to == UINT64_MAX)
			pause->times.to = time;
}

bool history_take_unpaused(const struct history *history, uint32_t event, struct time_range *rest,
			   struct time_range *part)
{
	*part = *rest;
	vector_for_each(pause, &history->pauses) {
		uint64_t from = history_offset_of(history, pause->times.from),
			 to = history_offset_of(history, pause->times.to);

		if (pause->event != event || to <= part->from)
			continue;
		if (from > part->from) {
			part->to = MIN(part->to, from);
			break;
		}
		part->from = to;
	}
	rest->from = part->to;
	return part->from < part->to;
}

static uint64_t length_without_gaps(const struct history *history, struct time_range range)
{
	struct time_range times = { history->origin + range.from, history->origin + range.to };
	uint64_t length = time_range_length(range);

	vector_for_each(gap, &history->gaps)
		length = saturating_sub(length, time_range_length(time_range_overlap(times, *gap)));
	return length;
}

uint64_t history_coverage(const struct history *history, struct time_range range)
{
	slice_vector slices = history_slices_in(history, range);
	uint64_t covered = 0;

	range = time_range_overlap(range, history_range(history));
	if (!history->is_continuous)
		return length_without_gaps(history, range);
	vector_for_each(slice, &slices) {
		uint64_t start = (*slice)->start - history->origin;

		covered += time_range_length(time_range_overlap(
			range, (struct time_range){ start, start + SLICE_LENGTH }));
	}
	return covered;
}

uint64_t history_event_coverage(const struct history *history, uint32_t event,
				struct time_range range)
{
	uint64_t covered = 0;

	for (struct time_range part; history_take_unpaused(history, event, &range, &part);)
		covered += history_coverage(history, part);
	return covered;
}
