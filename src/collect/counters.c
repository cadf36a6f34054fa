#include "collect/counters.h"

/* Reading is most of what sleeping tasks cost, so the screen then does with fewer readings. */
#define IDLE_INTERVAL SECOND

struct counters {
	struct collector collector;
	struct counter_value *changes;
	uint64_t read_at;
	uint64_t slice, polled_at, samples; /* These are as of the last poll that ended a slice. */
	bool has_idled;			    /* A reading that was due has been put off. */
};

static struct counters *counters_of(struct collector *collector)
{
	return CONTAINER_OF(collector, struct counters, collector);
}

static struct error *start(struct collector *collector)
{
	size_t cells = session_counter_cells(collector->session) + 1;

	TRY_ALLOC(counters_of(collector)->changes = calloc(cells, sizeof(struct counter_value)));
	return NULL;
}

static void stop(struct collector *collector)
{
	free(counters_of(collector)->changes);
}

static struct error *read_counters(struct collector *collector, uint64_t now)
{
	struct counters *counters = counters_of(collector);
	struct session *session = collector->session;
	struct capture *capture = collector->all->capture;
	struct time_range interval = { .from = MAX(counters->read_at, collector->all->began),
				       .to = now };
	bool were_counting = !capture_counters_stopped_at(capture);

	/* A burst must not be spread over the time before it, in which the tasks did not run. */
	if (counters->has_idled && session->samples != counters->samples)
		interval.from = counters->polled_at;
	counters->read_at = now;
	counters->has_idled = false;
	TRY(capture_read_counters(capture, counters->changes));
	if (!were_counting || !session_counter_cells(session))
		return NULL;
	TRY(history_add_reading(&session->history, interval, counters->changes,
				session_counter_cells(session)));
	if (!capture_counters_stopped_at(capture))
		return NULL;
	return text_vector_note(&session->notes,
				"the counters were stopped, as they slow a thread that switches %s "
				"times a second; name them with --counters to keep them",
				format_rounded((double)capture_counters_stopped_at(capture)).text);
}

/* Only the samples of a clock or of cycles tell that tasks have not run. */
static bool is_idle(const struct counters *counters)
{
	const struct session *session = counters->collector.session;

	return counters->collector.all->has_screen && session->recording.counts_tasks &&
	       session->recording.events.items->unit != UNIT_OCCURRENCES &&
	       session->samples == counters->samples;
}

static struct error *read_if_due(struct collector *collector, struct poll_time time)
{
	struct counters *counters = counters_of(collector);
	const struct session *session = collector->session;
	uint64_t slice = saturating_sub(time.known, session->history.origin) / SLICE_LENGTH;
	uint64_t elapsed =
		time.now + SLICE_LENGTH / 2 - MAX(counters->read_at, collector->all->began);

	if (slice == counters->slice)
		return NULL;
	if (!counters->read_at || elapsed >= capture_counter_interval(collector->all->capture)) {
		if (counters->read_at && is_idle(counters) && elapsed < IDLE_INTERVAL)
			counters->has_idled = true;
		else
			TRY(read_counters(collector, time.now));
	}
	counters->slice = slice;
	counters->polled_at = time.now;
	counters->samples = session->samples;
	return NULL;
}

const struct collector_ops counters_collector = { .size = sizeof(struct counters),
						  .start = start,
						  .poll = read_if_due,
						  .finish = read_counters,
						  .stop = stop };
