/* What a scan does differently for waits, and for wall time, which is those and CPU time together.
 */
#include "query/scan.h"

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

	/* Cycles do not say how long they took, but their samples come at a known rate. */
	if (event->unit == UNIT_CYCLES)
		period = SECOND / MAX(event->attr.sample_freq, 1);
	if (!context->comm->thread->tid ||
	    scanned->time + period <= saturating_sub(history->waits_since, history->origin))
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
