/* What a scan does differently for waits, and for wall time, which is those and CPU time together.
 */
#include "history/waits.h"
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

struct error *scan_find_active(const struct scan *scan, struct scan_source *source)
{
	const struct history *history = &source->session->history;
	AUTO_FREE bool *is_seen = calloc(source->context_end + 1, sizeof(*is_seen));

	map_deinit(&source->active_threads);
	TRY_ALLOC(is_seen);
	vector_for_each(slice, &source->slices) {
		vector_for_each(sample, &(*slice)->samples) {
			if (sample->cpu == UNKNOWN_CPU || TAKE_OR(is_seen[sample->context], true))
				continue;

			const struct context_key *context = context_at(history, sample->context);

			if (context->comm->thread->tid &&
			    !task_is_out(scan->query.filter, context->comm))
				TRY(map_set(&source->active_threads, context->comm->thread->serial,
					    true));
		}
	}
	return NULL;
}

bool scan_weigh(struct scanned *scanned, struct state_times *times)
{
	const struct scan_source *source = scanned->source;
	const struct history *history = &source->session->history;
	const struct context_key *context = scanned->context;
	const struct event *event = &source->session->recording.events.items[context->event];
	enum thread_state state = context_wait(&source->session->recording, context).state;
	uint64_t period = sample_period(scanned->sample, context);

	if (event->unit == UNIT_CYCLES)
		period = (uint64_t)MIN((double)period * source->time_per_cycle + 0.5, (double)DAY);
	if (!context->comm->thread->tid ||
	    scanned->time + period <= history_offset_of(history, history->waits_since))
		return false;
	if (state == STATE_RUNNING && history->without_waits.count &&
	    history_time_without_waits(history,
				       (struct time_range){ scanned->time, scanned->time + 1 }))
		return false;
	scanned->period = period;
	times->by_state[state] += period;
	if (state == STATE_RUNNING)
		return source->shows_running;
	if (state != STATE_SLEEPING ||
	    source->group_of_context[scanned->sample->context] & CONTEXT_OUT ||
	    !source->active_threads.count ||
	    map_get(&source->active_threads, context->comm->thread->serial))
		return true;
	times->idling += period;
	return false;
}
