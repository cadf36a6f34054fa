#include "export/pusher.h"

#include "export/extractor.h"
#include "export/push_profiles.h"
#include "query/usage.h"

#define STEP (8 * MILLISECOND)
#define NAME_TIMEOUT (5 * SECOND)

static const struct filter everything;

struct pusher {
	struct sink sink;
	struct pyroscope *server;
	uint64_t interval;
	struct time_range range; /* that is being extracted, or was last */
	struct series_table series;
	struct extractor *extractor; /* It is NULL between profiles. */
	struct extract extract;
};

static struct error *begin_profile_if_due(struct pusher *pusher)
{
	struct history *history = &pusher->sink.session->history;
	uint64_t end = history_range(history).to, from = pusher->range.to;
	uint64_t to = from + pusher->interval;

	if (from >= end || (to > end && !pusher->sink.is_ending))
		return NULL;
	pusher->range = (struct time_range){ .from = from, .to = MIN(to, end) };
	/* Its slices stay until the next one, so that what still runs keeps its symbols. */
	pusher->sink.done_until = history_time_at(history, from);

	struct extract_request request = { .query = { .sessions = &pusher->sink.session,
						      .session_count = 1,
						      .range = pusher->range,
						      .filter = &everything,
						      .is_continued = true },
					   .every_event = true };

	return extractor_new(&request, &pusher->extract, &pusher->extractor);
}

/* Gives 0 for all events but the first that stands for CPU time. */
static struct error *find_time_per_period(struct pusher *pusher, const struct extract_event *event,
					  double *time_per_period)
{
	uint32_t position = cpu_event_of(pusher->sink.session);
	const struct event *events = pusher->sink.session->recording.events.items;
	struct usage usage;

	*time_per_period = 0;
	if (position == UINT32_MAX || strcmp(events[position].name, event->name->text) != 0)
		return NULL;
	*time_per_period = 1;
	if (event->unit != UNIT_CYCLES)
		return NULL;
	TRY(query_usage(&(struct query){ .sessions = &pusher->sink.session,
					 .session_count = 1,
					 .event.event = &events[position],
					 .range = pusher->range,
					 .filter = &everything },
			&usage));
	*time_per_period = usage.time_per_period;
	return NULL;
}

static struct error *end_profile(struct pusher *pusher)
{
	const struct extract *extract = &pusher->extract;
	/* If the clock has been set meanwhile, the store will agree with its later time. */
	uint64_t end = sessions_wall_time(&pusher->sink.session, 1, pusher->range.to);
	struct push_request request = { .extract = extract,
					.times = { end - extract->duration, end } };

	TRY(series_table_advance(&pusher->series, pusher->range.to));
	for (; request.event < extract->events.count; request.event++) {
		TRY(find_time_per_period(pusher, &extract->events.items[request.event],
					 &request.time_per_period));
		TRY(push_event(&request, &pusher->series, pusher->server, pusher->sink.notes));
	}
	return NULL;
}

static struct error *work_on_profile(struct pusher *pusher, uint64_t now)
{
	struct extractor *extractor = pusher->extractor;
	bool is_done;

	if (extractor_is_waiting(extractor) && !sink_awaits_names(&pusher->sink, true, now))
		extractor_stop_waiting(extractor);
	TRY(extractor_step(extractor, now + STEP, &is_done));
	/* The next step follows at once, unless this turn has set the time to wait for names. */
	if (!extractor_is_waiting(extractor) || pusher->sink.deadline == UINT64_MAX)
		pusher->sink.deadline = 0;
	if (!is_done)
		return NULL;
	pusher->sink.names_due = 0;
	extractor_free(TAKE(pusher->extractor));

	struct error *error = end_profile(pusher);

	extract_deinit(&pusher->extract);
	return error;
}

static struct error *advance(struct sink *sink, uint64_t now)
{
	struct pusher *pusher = CONTAINER_OF(sink, struct pusher, sink);

	if (!pusher->extractor)
		TRY(begin_profile_if_due(pusher));
	if (!pusher->extractor && sink->is_ending) {
		sink->is_done = true;
		return pyroscope_finish(pusher->server, sink->notes);
	}
	if (pusher->extractor)
		TRY(work_on_profile(pusher, now));
	TRY(pyroscope_advance(pusher->server, sink->notes));
	sink->deadline = MIN(sink->deadline, pyroscope_deadline(pusher->server));
	return NULL;
}

static void free_pusher(struct sink *sink)
{
	struct pusher *pusher = CONTAINER_OF(sink, struct pusher, sink);

	extractor_free(pusher->extractor);
	extract_deinit(&pusher->extract);
	series_table_deinit(&pusher->series);
	pyroscope_free(pusher->server);
	free(pusher);
}

static const struct sink_ops pusher_ops = { .name_timeout = NAME_TIMEOUT,
					    .advance = advance,
					    .free = free_pusher };

struct error *pusher_new(const struct push_target *target, const char *service, uint64_t interval,
			 struct sink **sink)
{
	struct pusher *pusher = calloc(1, sizeof(*pusher));
	char host[HOST_NAME_MAX + 1] = "";

	*sink = NULL;
	TRY_ALLOC(pusher);
	*sink = &pusher->sink;
	pusher->sink.ops = &pusher_ops;
	pusher->interval = ROUND_UP(interval, SLICE_LENGTH);
	gethostname(host, sizeof(host) - 1);
	return pyroscope_new(target, host, service, &pusher->server);
}
