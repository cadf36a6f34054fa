#include "export/pusher.h"

#include "export/push_profiles.h"
#include "query/usage.h"

#define STEP (8 * MILLISECOND)
#define NAME_PATIENCE (5 * SECOND)

static const struct filter everything;

void pusher_deinit(struct pusher *pusher)
{
	extractor_free(TAKE(pusher->extractor));
	extract_deinit(&pusher->extract);
	series_book_deinit(&pusher->series);
	store_free(TAKE(pusher->store));
}

static struct error *begin_profile(struct pusher *pusher, bool is_last)
{
	uint64_t end = history_range(&pusher->session->history).to, from = pusher->range.to;
	uint64_t to = from + pusher->interval;
	struct extract_request request = { { &pusher->session, 1, .range = { from, MIN(to, end) },
					     .filter = &everything, .is_continued = true },
					   .every_event = true };

	if (from >= end || (to > end && !is_last))
		return NULL;
	pusher->range = request.query.range;
	pusher->began_at = clock_now();
	return extractor_new(&request, &pusher->extract, &pusher->extractor);
}

/* Gives 0 for all events but the first that stands for CPU time. */
static struct error *find_time_per_period(struct pusher *pusher, const struct extract_event *event,
					  double *time_per_period)
{
	uint32_t position = cpu_event_of(pusher->session);
	const struct event *events = pusher->session->recording.events.items;
	struct usage usage;

	*time_per_period = 0;
	if (position == UINT32_MAX || strcmp(events[position].name, event->name->text) != 0)
		return NULL;
	*time_per_period = 1;
	if (event->unit != UNIT_CYCLES)
		return NULL;
	TRY(query_usage(&(struct query){ &pusher->session,
					 1,
					 { &events[position], 0 },
					 pusher->range,
					 .filter = &everything },
			&usage));
	*time_per_period = usage.time_per_period;
	return NULL;
}

static struct error *end_profile(struct pusher *pusher, text_vector *notes)
{
	const struct extract *extract = &pusher->extract;
	/* If the clock has been set meanwhile, the store will agree with its later time. */
	uint64_t end = sessions_wall_time(&pusher->session, 1, pusher->range.to);
	struct push_request request = { extract, .times = { end - extract->duration, end } };

	TRY(series_book_advance(&pusher->series, pusher->range.to));
	for (; request.event < extract->events.count; request.event++) {
		TRY(find_time_per_period(pusher, &extract->events.items[request.event],
					 &request.time_per_period));
		TRY(push_event(&request, &pusher->series, pusher->store, notes));
	}
	return NULL;
}

static struct error *step(struct pusher *pusher, bool is_last, text_vector *notes)
{
	bool is_done;

	if (!pusher->extractor)
		TRY(begin_profile(pusher, is_last));
	if (!pusher->extractor)
		return NULL;
	if (extractor_is_waiting(pusher->extractor) &&
	    clock_now() > pusher->began_at + NAME_PATIENCE)
		extractor_stop_waiting(pusher->extractor);
	TRY(extractor_step(pusher->extractor, clock_now() + STEP, &is_done));
	if (!is_done)
		return NULL;
	extractor_free(TAKE(pusher->extractor));

	struct error *error = end_profile(pusher, notes);

	extract_deinit(&pusher->extract);
	return error;
}

struct error *pusher_advance(struct pusher *pusher, text_vector *notes)
{
	return step(pusher, false, notes) ?: store_advance(pusher->store, notes);
}

uint64_t pusher_deadline(const struct pusher *pusher)
{
	return pusher->extractor && !extractor_is_waiting(pusher->extractor)
		       ? 0
		       : store_deadline(pusher->store);
}

/* The last profile's slices stay, so that the names of what still runs need not be loaded again. */
uint64_t pusher_done_until(const struct pusher *pusher)
{
	return pusher->session->history.origin + pusher->range.from;
}

struct error *pusher_finish(struct pusher *pusher, text_vector *notes)
{
	while (pusher->extractor ||
	       pusher->range.to < history_range(&pusher->session->history).to) {
		TRY(step(pusher, true, notes));
		if (pusher->extractor && extractor_is_waiting(pusher->extractor) &&
		    !workers_wait(pusher->session->workspace->workers, true))
			extractor_stop_waiting(pusher->extractor);
	}
	return store_finish(pusher->store, notes);
}
