/* What a scan does differently for waits, and for wall time, which is those and CPU time together.
 */
#include "query/scan.h"
#include "query/usage.h"

/* It is found once, so that a sample keeps its weight while the scan moves along. */
void scan_find_time_per_cycle(const struct scan *scan, struct scan_source *source)
{
	const struct event *events = source->session->recording.events.items;

	if (source->cpu_event != UINT32_MAX && events[source->cpu_event].unit == UNIT_CYCLES &&
	    source->time_per_cycle == 0)
		source->time_per_cycle =
			time_per_cycle(source, source->cpu_event, scan->query.range);
}

/* Running time counts beside waits only while those were sampled too. */
static bool is_among_waits(const struct history *history, uint64_t time, uint64_t period)
{
	uint64_t offset = time - history->origin;

	if (time + period <= history->waits_since)
		return false;
	return !history->without_waits.count ||
	       !history_time_without_waits(history, (struct time_range){ offset, offset + 1 });
}

/* In wall time, a wait counts only while running time was sampled too. */
static uint64_t weight_in_cpu_pauses(const struct scan_source *source, const struct entry *wait)
{
	uint64_t weight = 0;

	vector_for_each(pause, &source->session->history.pauses) {
		struct time_range part = time_range_overlap(pause->times, wait->times);

		if (pause->event == source->cpu_event && time_range_length(part))
			weight += span_weight(wait->span, part);
	}
	return weight;
}

bool scan_weigh(const struct scan_source *source, struct entry *entry, struct state_times *times)
{
	const struct history *history = &source->session->history;
	const struct context_key *context = context_at(history, entry->site.context);
	const struct event *event = &source->session->recording.events.items[context->event];
	struct wait_facts facts = context_wait(&source->session->recording, context);
	uint64_t period = entry->period;

	if (event->unit == UNIT_CYCLES)
		period = (uint64_t)MIN((double)period * source->time_per_cycle + 0.5, (double)DAY);
	if (!context->comm->thread->tid ||
	    (!entry->span && !is_among_waits(history, entry->times.from, period)))
		return false;
	if (entry->span && source->is_of_wall_time) {
		uint64_t paused = weight_in_cpu_pauses(source, entry);

		if (paused && paused >= period)
			return false;
		period -= paused;
	}
	entry->period = period;
	times->by_state[facts.state] += period;
	times->has_parked_go_threads |=
		facts.kind == WAIT_IDLE &&
		!(source->group_of_context[entry->site.context] & CONTEXT_OUT);
	if (!wait_is_known(facts))
		return source->shows_running;
	if (source->group_of_context[entry->site.context] & CONTEXT_OUT ||
	    !map_get(&source->idle_waits, pair_key(entry->site.context, entry->site.stack)))
		return true;
	times->idling += period;
	times->idle_waits += entry->count;
	return false;
}
