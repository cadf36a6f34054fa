#include "collect/calls.h"

#include "collect/open_calls.h"
#include "collect/probes/wording.h"

struct calls {
	struct collector collector;
	struct probing *probing;
	struct open_calls open;
	probe_hits hits; /* These wait, in order, until the machine has come to their time. */
	size_t hits_taken;
	uint64_t reviewed_at;
	bool has_noted_gap, has_noted_start, has_noted_end;
	uint64_t lost_after; /* Some hits after the one of this time were lost. */
};

static const struct collector_ops calls_collector;

static struct calls *calls_of(const struct collector *collector)
{
	return CONTAINER_OF(collector, struct calls, collector);
}

static int by_time(const void *left, const void *right)
{
	const struct probe_hit *a = left, *b = right;

	return COMPARE(a->time, b->time);
}

static struct error *read_hits(struct collector *collector, uint64_t now)
{
	struct calls *calls = calls_of(collector);
	struct capture *capture = collector->all->capture;
	__u32 *lost = &capture_bpf(capture)->control->lost[REPORTER_OF_CALLS];

	if (!calls->probing)
		return NULL;
	vector_splice(&calls->hits, 0, calls->hits_taken, 0);
	calls->hits_taken = 0;

	size_t old = calls->hits.count;

	TRY(calls->probing->probes->ops->read_hits(calls->probing->probes, &calls->hits));
	for (size_t i = old; i < calls->hits.count; i++)
		calls->hits.items[i].time = capture_time_of_bpf(capture, calls->hits.items[i].time);
	vector_sort(&calls->hits, by_time);

	struct losses losses = { .event = collector->event,
				 .lost = __atomic_exchange_n(lost, 0, __ATOMIC_RELAXED) };

	/* A full ring loses the newest, so the gap is after what has just been read. */
	if (losses.lost && calls->hits.count)
		calls->lost_after = vector_last(&calls->hits)->time;
	return session_add_losses(collector->session, now, &losses);
}

static struct error *take_hit(struct calls *calls, const struct probe_hit *hit)
{
	struct collector *collector = &calls->collector;
	struct thread *thread;

	if (!capture_has_thread(collector->all->capture, (int32_t)hit->pid, (int32_t)hit->tid))
		return NULL;
	TRY(machine_get_thread(&collector->session->machine, (int32_t)hit->pid, (int32_t)hit->tid,
			       &thread));
	TRY(open_calls_add_hit(&calls->open, thread, hit));
	if (!hit->cookie.needs_return_sites || calls->probing->state != PROBING_RUNS)
		return NULL;
	return planner_add_return_site(&calls->probing->planner, thread->process,
				       hit->return_address);
}

static struct error *take_hits_before(struct collector *collector, uint64_t time)
{
	struct calls *calls = calls_of(collector);

	for (; calls->hits_taken < calls->hits.count; calls->hits_taken++) {
		const struct probe_hit *hit = &calls->hits.items[calls->hits_taken];

		if (hit->time >= time)
			break;
		TRY(take_hit(calls, hit));
		/* Otherwise a call whose return was lost could be paired with that of a later one.
		 */
		if (hit->time == calls->lost_after)
			TRY(open_calls_end(&calls->open, hit->time, true));
	}
	return NULL;
}

static struct error *on_task(struct collector *collector, const struct record *record)
{
	struct probing *probing = calls_of(collector)->probing;

	return probing ? probing_on_task(probing, record) : NULL;
}

static uint64_t deadline(const struct collector *collector)
{
	const struct probing *probing = calls_of(collector)->probing;

	return probing ? probing_deadline(probing) : UINT64_MAX;
}

/* The event is paused whenever no probes are in place, so that rates leave such times out. */
static struct error *note_pauses(struct calls *calls)
{
	struct history *history = &calls->collector.session->history;
	const struct probing *probing = calls->probing;

	if (!probing->has_run)
		return NULL;
	if (!TAKE_OR(calls->has_noted_start, true))
		history_resume_event(history, calls->collector.event, probing->ran_from);
	if (probing->state != PROBING_HAS_ENDED || TAKE_OR(calls->has_noted_end, true))
		return NULL;
	return history_pause_event(history, calls->collector.event, probing->ran_until);
}

static struct error *finish(struct collector *collector, uint64_t now)
{
	struct calls *calls = calls_of(collector);

	if (!calls->probing)
		return NULL;
	TRY(read_hits(collector, now));
	probing_end(calls->probing, format_sentence("sampling has ended"));
	TRY(note_pauses(calls));
	now = MIN(now, calls->probing->ran_until);
	TRY(take_hits_before(collector, now));
	TRY(open_calls_review(&calls->open, now));
	calls->hits.count = calls->hits_taken = 0;
	return open_calls_end(&calls->open, now, false);
}

/* A throttle tells the readers of a file too that from here on not every call is counted. */
static struct error *note_gap(struct calls *calls, uint64_t now)
{
	const struct probing *probing = calls->probing;
	bool has_gap = probing->status.mode == GUARD_HAS_ENDED || probing->status.has_left_some_out;

	if (!probing->has_run || !has_gap || TAKE_OR(calls->has_noted_gap, true))
		return NULL;
	return session_add_losses(
		calls->collector.session, now,
		&(struct losses){ .event = calls->collector.event, .throttles = 1 });
}

static struct error *poll_calls(struct collector *collector, struct poll_time time)
{
	struct calls *calls = calls_of(collector);

	if (!calls->probing)
		return NULL;
	TRY(probing_poll(calls->probing, time.now));
	TRY(note_gap(calls, time.now));
	TRY(note_pauses(calls));
	if (calls->probing->state == PROBING_HAS_ENDED)
		return finish(collector, time.now);
	TRY(take_hits_before(collector, time.known));
	if (time.known < calls->reviewed_at + SLICE_LENGTH / 2)
		return NULL;
	calls->reviewed_at = time.known;
	return open_calls_review(&calls->open, time.known);
}

static struct sentence explain(const struct collector *collector)
{
	return describe_probing(calls_of(collector)->probing);
}

static void stop(struct collector *collector)
{
	struct calls *calls = calls_of(collector);

	probing_free(calls->probing);
	open_calls_deinit(&calls->open);
	vector_free(&calls->hits);
}

static const struct collector_ops calls_collector = { .feature = "Calls",
						      .size = sizeof(struct calls),
						      .on_drain = read_hits,
						      .before_task = take_hits_before,
						      .on_task = on_task,
						      .deadline = deadline,
						      .poll = poll_calls,
						      .explain = explain,
						      .finish = finish,
						      .stop = stop };

struct error *calls_begin(struct collectors *all, const struct probe_request *request)
{
	uint32_t event;

	TRY(collectors_need_bpf(all, "timing calls"));
	TRY(collectors_add_reported_event(all, CALL_EVENT, &event));
	if (!collectors_find(all, &calls_collector)) {
		TRY(collectors_start(all, &calls_collector, event));
		TRY(history_pause_event(&all->session->history, event, 0));
	}

	struct collector *collector = collectors_find(all, &calls_collector);
	struct calls *calls = calls_of(collector);

	calls->open.session = all->session;
	calls->open.event = event;
	calls->has_noted_gap = false;
	TRY(finish(collector, collector_now(collector)));
	probing_free(TAKE(calls->probing));
	calls->has_noted_start = calls->has_noted_end = false;

	struct error *error = probing_new(all, request, event, &calls->probing);

	if (error)
		probing_free(TAKE(calls->probing));
	return error;
}

struct probing *calls_probing(const struct collectors *all)
{
	const struct collector *collector = collectors_find(all, &calls_collector);

	return collector ? calls_of(collector)->probing : NULL;
}
