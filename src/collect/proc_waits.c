/*
 * The kernel tells how long a thread has run and been queued, so the rest is exactly the time that
 * it was blocked. That goes to the next place where it is seen blocked.
 */
#include "collect/blocked.h"
#include "collect/waiters.h"
#include "host/cgroups.h"
#include "session/wait_site.h"

#define SHORTEST_INTERVAL (10 * MILLISECOND)
#define LONGEST_INTERVAL (WAIT_LAG - SLICE_LENGTH / 2)
#define WORK_PER_ROUND (30 * MILLISECOND)
/* A round is followed by a rest of this many times its cost. */
#define REST 20
/* A shorter time on the run queue is not worth a look at the cgroup. */
#define SHORTEST_THROTTLING (2 * MILLISECOND)

struct proc_waits {
	struct waiters waiters;
	struct error *reason;
	uint64_t due;
	struct path cgroup_root;
};

static struct proc_waits *waits_of(const struct collector *collector)
{
	return CONTAINER_OF(waiters_of(collector), struct proc_waits, waiters);
}

/* The longer a thread has slept, the less a little lateness matters. */
static bool is_due(const struct waiter *waiter, struct poll_time time)
{
	if (waiter->pending.site.stack)
		return time.known >= waiter->seen_at;
	return !waiter->open || time.known == UINT64_MAX ||
	       time.now - waiter->looked_at >=
		       MIN((time.now - waiter->open->span.from) / 8, LONGEST_INTERVAL);
}

/* Tells whether a quota accounts for most of the time that the thread has just been @queued. */
static bool was_throttled(struct waiters *waiters, struct waiter *waiter, uint64_t queued)
{
	const struct collector *collector = &waiters->collector;
	uint64_t before = waiter->throttled_time;

	if (queued < SHORTEST_THROTTLING)
		return false;
	waiter->throttled_time = 1 + host_throttled_time(collector_host(collector),
							 waits_of(collector)->cgroup_root.text,
							 waiter->comm->thread->tid);
	return before && waiter->throttled_time > before + queued / 2;
}

static struct error *add_queued(struct waiters *waiters, struct waiter *waiter,
				struct time_range times)
{
	struct history *history = &waiters->collector.session->history;
	struct span span = {
		.from = times.from, .to = times.to, .cpu = waiter->cpu, .kind = SPAN_WAIT
	};

	if (!time_range_length(times))
		return NULL;
	TRY(queued_site_of(&waiters->collector, waiter->comm->thread, waiter->cpu,
			   was_throttled(waiters, waiter, time_range_length(times)), &span.site));

	struct error *error = history_add_span(history, &span);

	waiters_note_stall(waiters, times);
	span_site_release(history, span.site);
	return error;
}

/* Ends the open wait at @time, and goes on with one that has other @facts. */
static struct error *cut_wait(struct waiters *waiters, struct waiter *waiter, uint64_t time,
			      const struct wait_facts *facts)
{
	struct session *session = waiters->collector.session;

	waiter->pending =
		(struct span){ .from = time, .site = waiter->open->span.site, .kind = SPAN_WAIT };
	span_site_hold(&session->history, waiter->pending.site);
	TRY(wait_site_set_facts(session, &waiter->pending.site, facts));
	waiter->ran_at = 0;
	TRY(waiter_close(waiters, waiter, time));
	return waiter_open_pending(waiters, waiter);
}

/* No waking tells that a lock has changed hands. Between the two looks, its holder is not known. */
static struct error *follow_holder(struct waiters *waiters, struct waiter *waiter, uint64_t now)
{
	const struct session *session = waiters->collector.session;
	const struct context_key *context =
		context_at(&session->history, waiter->open->span.site.context);
	AUTO(string_drop) struct string *payload = string_hold(context->payload);
	struct wait_facts before = wait_facts_unpack(payload), after = before;

	if (!wait_is_for_lock(before) || !*before.holder.name)
		return NULL;
	TRY(look_at_holder(&waiters->collector, &waiters->lookups, waiter->comm->thread,
			   waiter->looked_at, &after));
	if (!*after.holder.name ||
	    (after.holder.tid == before.holder.tid && after.holder.pid == before.holder.pid))
		return NULL;
	before.holder = (struct other_thread){};
	TRY(cut_wait(waiters, waiter, waiter->looked_at, &before));
	return cut_wait(waiters, waiter, now, &after);
}

static struct error *check(struct waiters *waiters, struct waiter *waiter, struct task_times times,
			   struct poll_time time)
{
	/* Before the first look, only its samples tell that it has run. */
	if (!waiter->looked_at)
		return waiter_look(waiters, waiter, MIN(waiter->since, time.now), false);

	uint64_t ran = saturating_sub(times.running, waiter->times.running);
	uint64_t queued = saturating_sub(times.queued, waiter->times.queued);
	int64_t elapsed = (int64_t)(time.now - waiter->looked_at);

	TRY(waiter_open_pending(waiters, waiter));
	if (waiter->open && !ran)
		return follow_holder(waiters, waiter, time.now);
	waiter->ran_at = 0;
	TRY(waiter_close(waiters, waiter, waiter->looked_at));
	waiter->owed = CLAMP(waiter->owed + elapsed - (int64_t)(ran + queued), -(int64_t)WAIT_LAG,
			     (int64_t)WAIT_LAG + elapsed);

	uint64_t from = MAX(saturating_sub(time.now, MAX(waiter->owed, 0)), waiters->began);

	TRY(add_queued(
		waiters, waiter,
		(struct time_range){ .from = MAX(saturating_sub(from, queued), waiters->began),
				     .to = from }));
	TRY(waiter_look(waiters, waiter, from, false));
	if (waiter->pending.site.stack)
		waiter->owed = MIN(waiter->owed, 0);
	return NULL;
}

static struct error *start(struct collector *collector)
{
	static const struct wait_method method = { .is_due = is_due,
						   .check = check,
						   .is_proc_only = true };

	waits_of(collector)->cgroup_root = host_cpu_cgroup_root(collector_host(collector));
	return waiters_start(collector, &method);
}

static void stop(struct collector *collector)
{
	error_free(waits_of(collector)->reason);
	waiters_stop(collector);
}

static uint64_t deadline(const struct collector *collector)
{
	return waits_of(collector)->due;
}

static struct error *poll_threads(struct collector *collector, struct poll_time time)
{
	struct proc_waits *waits = waits_of(collector);

	if (time.now < waits->due)
		return NULL;
	TRY(waiters_check(&waits->waiters, time, time.now + WORK_PER_ROUND));

	uint64_t after = collector_now(collector);
	/* An even pace could keep step with a loop of the program's. */
	uint64_t pause = SHORTEST_INTERVAL / 2 + hash_mix(time.now, 0) % SHORTEST_INTERVAL;

	waits->due = after + MAX(pause, MIN(REST * (after - time.now), SLICE_LENGTH));
	return NULL;
}

static struct sentence explain(const struct collector *collector)
{
	return format_sentence("Estimated from /proc, without their wakers. Not by BPF: %s.",
			       waits_of(collector)->reason->message);
}

const struct collector_ops proc_waits_collector = { .feature = "Waits",
						    .size = sizeof(struct proc_waits),
						    .start = start,
						    .on_task = waiters_on_task,
						    .on_sample = waiters_on_sample,
						    .deadline = deadline,
						    .poll = poll_threads,
						    .complete_until = waiters_complete_until,
						    .explain = explain,
						    .finish = waiters_finish,
						    .stop = stop };

struct error *proc_waits_start(struct collectors *all, uint32_t event, struct error *reason)
{
	struct error *error = collectors_start(all, &proc_waits_collector, event);

	if (error) {
		error_free(reason);
		return error;
	}
	waits_of(*vector_last(&all->running))->reason = reason;
	return text_vector_note(
		&all->session->notes,
		"without BPF, waits are estimated from /proc, and their wakers are not known: %s",
		reason->message);
}
