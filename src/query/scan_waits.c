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

struct activity {
	const struct scan *scan;
	struct scan_source *source;
	bool *is_seen; /* by context */
};

/* A thread is active if it has run, or if one of its waits has ended. */
static struct error *note_activity(void *argument, const struct entry *entry)
{
	struct activity *activity = argument;
	struct scan_source *source = activity->source;
	const struct comm *comm = context_at(&source->session->history, entry->site.context)->comm;

	if (activity->is_seen[entry->site.context] ||
	    (entry->span && (entry->span->is_unfinished || entry->span->to > entry->times.to)))
		return NULL;
	activity->is_seen[entry->site.context] = true;
	if (!comm->thread->tid || task_is_out(activity->scan->query.filter, comm))
		return NULL;
	return map_set(&source->active_threads, comm->thread->serial, true);
}

struct error *scan_find_active(const struct scan *scan, struct scan_source *source)
{
	AUTO_FREE bool *is_seen = calloc(source->context_end + 1, sizeof(*is_seen));
	struct activity activity = { .scan = scan, .source = source, .is_seen = is_seen };

	map_deinit(&source->active_threads);
	TRY_ALLOC(is_seen);
	for (size_t step = 0; step < selection_steps(&source->selection); step++)
		TRY(selection_visit(&source->selection, step, note_activity, &activity));
	return NULL;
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

bool scan_weigh(const struct scan_source *source, struct entry *entry, struct state_times *times)
{
	const struct history *history = &source->session->history;
	const struct context_key *context = context_at(history, entry->site.context);
	const struct event *event = &source->session->recording.events.items[context->event];
	enum thread_state state = context_wait(&source->session->recording, context).state;
	uint64_t period = entry->period;

	if (event->unit == UNIT_CYCLES)
		period = (uint64_t)MIN((double)period * source->time_per_cycle + 0.5, (double)DAY);
	if (!context->comm->thread->tid ||
	    (!entry->span && !is_among_waits(history, entry->times.from, period)))
		return false;
	entry->period = period;
	times->by_state[state] += period;
	if (state == STATE_RUNNING)
		return source->shows_running;
	if (state != STATE_SLEEPING ||
	    source->group_of_context[entry->site.context] & CONTEXT_OUT ||
	    !source->active_threads.count ||
	    map_get(&source->active_threads, context->comm->thread->serial))
		return true;
	times->idling += period;
	return false;
}
