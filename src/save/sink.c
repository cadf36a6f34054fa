#include "save/sink.h"

#include <poll.h>

/* No job ends when more of a JIT map has been read, so missing names are asked for again. */
#define NAME_POLL_INTERVAL (20 * MILLISECOND)

struct error *sink_begin(struct sink *sink, struct session *session, text_vector *notes)
{
	sink->session = session;
	sink->notes = notes;
	sink->done_until = session->history.origin;
	sink->awaited_fd = -1;
	return sink->ops->begin ? sink->ops->begin(sink) : NULL;
}

struct error *sink_advance(struct sink *sink, uint64_t now)
{
	sink->deadline = UINT64_MAX;
	sink->awaited_fd = -1;
	return sink->is_done ? NULL : sink->ops->advance(sink, now);
}

static void wait_for_turn(const struct sink *sink)
{
	struct workers *workers = sink->session->workspace->workers;
	struct pollfd watched[] = { { .fd = workers_fd(workers), .events = POLLIN },
				    { .fd = sink->awaited_fd, .events = POLLOUT } };
	struct timespec timeout = timeout_until(sink->deadline);

	ppoll(watched, ARRAY_SIZE(watched), &timeout, NULL);
	workers_collect(workers);
}

struct error *sink_finish(struct sink *sink)
{
	sink->is_ending = true;
	for (;;) {
		TRY(sink_advance(sink, clock_now()));
		if (sink->is_done)
			return NULL;
		wait_for_turn(sink);
	}
}

static void wait_for_work(const struct sink *sink)
{
	while (sink->work)
		workers_wait(sink->session->workspace->workers, true);
}

struct sink_report sink_report(struct sink *sink)
{
	wait_for_work(sink);
	return sink->ops->report ? sink->ops->report(sink) : (struct sink_report){};
}

void sink_free(struct sink *sink)
{
	if (!sink)
		return;
	wait_for_work(sink);
	error_free(sink->work_error);
	sink->ops->free(sink);
}

static void run_work(struct job *job)
{
	struct sink *sink = CONTAINER_OF(job, struct sink, job);

	sink->work_error = sink->work(sink);
}

static void end_work(struct job *job)
{
	CONTAINER_OF(job, struct sink, job)->work = NULL;
}

void sink_offload(struct sink *sink, struct error *(*work)(struct sink *sink))
{
	assert(!sink->work && !sink->work_error);
	sink->work = work;
	sink->job = (struct job){ .run = run_work, .finish = end_work };
	workers_submit(sink->session->workspace->workers, &sink->job);
}

bool sink_awaits_names(struct sink *sink, bool lacks_names, uint64_t now)
{
	if (!sink->names_due)
		sink->names_due = now + sink->ops->name_timeout;
	if (!lacks_names || now >= sink->names_due) {
		sink->names_due = 0;
		return false;
	}
	sink->deadline = MIN(sink->deadline, now + NAME_POLL_INTERVAL);
	return true;
}

struct time_range sink_unwritten_range(const struct sink *sink)
{
	return (struct time_range){ .from = history_offset_of(&sink->session->history,
							      sink->done_until),
				    .to = UINT64_MAX };
}

slice_vector sink_unwritten_slices(const struct sink *sink)
{
	return history_slices_in(&sink->session->history, sink_unwritten_range(sink));
}
