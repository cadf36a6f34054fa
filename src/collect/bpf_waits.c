/*
 * BPF reports a wait only when it ends. So a thread that has been silent for a while is looked up
 * in /proc, and its wait is opened if it is still the same at the next poll. Such a wait is too
 * long for BPF to pass over, so its report will come, and takes its place.
 */
#include "collect/wait_reports.h"
#include "collect/waiters.h"
#include "session/wait_site.h"

#define SHORTEST_THRESHOLD MILLISECOND
#define LONGEST_THRESHOLD (32 * MILLISECOND)
#define MAX_WAITS_PER_SECOND 4000
/* A kprobe takes about a microsecond, so this is a twentieth of a CPU. */
#define MAX_KPROBE_HITS_PER_SECOND 50000
#define SILENCE (50 * MILLISECOND)
#define WORK_PER_POLL (30 * MILLISECOND)
/* A report can be lost, so each open wait is confirmed now and then. */
#define CONFIRM_INTERVAL (20 * SECOND)

_Static_assert(SILENCE > LONGEST_THRESHOLD, "an open wait must be sure of its report");

struct bpf_waits {
	struct waiters waiters;
	uint64_t reviewed_at, reports;
	bool has_given_way;
};

static struct bpf_waits *waits_of(const struct collector *collector)
{
	return CONTAINER_OF(waiters_of(collector), struct bpf_waits, waiters);
}

static bool is_due(const struct waiter *waiter, struct poll_time time)
{
	/* A thread can be sampled on its way back, just before its wait is reported. */
	if (waiter->open && waiter->ran_at)
		return time.known >= waiter->ran_at + SILENCE;
	/* BPF knows nothing of the wait before a thread's first run. */
	if (waiter->open)
		return !waiter->times.running ||
		       time.now > waiter->looked_at + CONFIRM_INTERVAL +
					  waiter->comm->serial % 100 * SLICE_LENGTH;
	if (waiter->pending.site.stack)
		return time.known >= waiter->seen_at + SILENCE;
	return time.known >= waiter->since + SILENCE || !waiter->looked_at;
}

static struct error *check(struct waiters *waiters, struct waiter *waiter, struct task_times times,
			   struct poll_time time)
{
	uint64_t ran = saturating_sub(times.running, waiter->times.running);
	uint64_t from = waiter->since;

	if (waiter->open && !waiter->ran_at) {
		if (ran)
			waiter->ran_at = time.now;
		return NULL;
	}
	TRY(waiter_close(waiters, waiter, waiter->ran_at));
	if (waiter->pending.site.stack && !ran && !waiter->ran_at) {
		waiter->pending.from = MAX(waiter->pending.from, from);
		return waiter_open_pending(waiters, waiter);
	}
	waiter_drop_pending(waiters, waiter);
	/* A thread can run without samples, if the event is no clock. */
	if (ran && waiter->looked_at)
		waiter->since = MAX(waiter->since, MIN(waiter->looked_at + ran, time.now));
	return waiter_look(waiters, waiter, waiter->since, !ran && waiter->looked_at);
}

/* Stores one part of a report. It replaces the open wait if that is what /proc saw of it. */
static struct error *store_part(struct waiters *waiters, struct waiter *waiter, struct span span,
				struct sampled_time time, bool replaces_open)
{
	struct history *history = &waiters->collector.session->history;

	span.from = MAX(saturating_sub(span.to, time.length),
			waiter ? waiter->stored_until : waiters->began);
	span.value = time.weight == time.length ? 0 : time.weight;
	if (!time.weight)
		span.from = span.to;
	if (!replaces_open)
		return history_add_span(history, &span);
	TRY(history_close_span(history, waiter->open, &span));
	waiter->open = NULL;
	return NULL;
}

static struct error *store_parts(struct waiters *waiters, struct waiter *waiter,
				 const struct live_sample *sample, const struct wait_report *report,
				 struct span_site *site)
{
	const struct record *record = sample->record;
	struct wait_facts queued = facts_of_queueing(sample->thread, report);
	uint64_t woken_at = saturating_sub(record->time, report->queued.length);
	struct span span = { .to = woken_at,
			     .site = *site,
			     .cpu = MIN(record->cpu, UNKNOWN_CPU),
			     .kind = SPAN_WAIT };

	TRY(store_part(waiters, waiter, span, report->blocked,
		       waiter && waiter->open && waiter->seen_at < woken_at));
	if (!report->queued.weight && !(waiter && waiter->open))
		return NULL;
	TRY(wait_site_set_facts(waiters->collector.session, site, &queued));
	span.site = *site;
	span.to = record->time;
	return store_part(waiters, waiter, span, report->queued, waiter && waiter->open);
}

static struct error *store(struct collector *collector, struct live_sample *sample)
{
	const struct record *record = sample->record;
	struct waiters *waiters = waiters_of(collector);
	struct waiter *waiter = waiters_find(waiters, record->tid);
	AUTO_BUFFER struct buffer resource = {};
	struct wait_report report;
	struct wait_facts facts;
	struct span_site site;
	struct cursor item;

	if (waits_of(collector)->has_given_way ||
	    !items_find(record->sample.items, ITEM_WAIT_REPORT, &item))
		return NULL;
	cursor_copy(&item, &report, sizeof(report));
	waits_of(collector)->reports++;
	TRY(facts_of_blocking(&waiters->lookups.futexes, sample->thread, &report,
			      record->sample.items, &facts, &resource));

	uint64_t woken_at = saturating_sub(record->time, report.queued.length);
	uint64_t from = saturating_sub(woken_at, report.blocked.length);

	/* The open wait is an earlier one, whose own report was lost. */
	if (waiter && from > waiter->seen_at)
		TRY(waiter_close(waiters, waiter, from));
	/* Where no thread has ended the wait, the holder that /proc has shown is all there is. */
	if (waiter && waiter->open && facts.ending != ENDED_BY_THREAD && !*facts.holder.name)
		facts.holder =
			session_wait_facts(collector->session, waiter->open->span.site).holder;
	TRY(live_wait_site_of(collector->session, record, sample->thread, collector->event, &facts,
			      &site, &sample->outcome));
	waiters_note_stall(waiters,
			   (struct time_range){ .from = wait_is_stall(facts) ? from : woken_at,
						.to = record->time });

	struct error *error = store_parts(waiters, waiter, sample, &report, &site);

	span_site_release(&collector->session->history, site);
	if (waiter) {
		waiter_drop_pending(waiters, waiter);
		waiter->stored_until = record->time;
	}
	return error;
}

static struct error *give_way_to_proc(struct collector *collector, uint64_t now)
{
	struct bpf *bpf = capture_bpf(collector->all->capture);

	bpf->ops->detach_waits(bpf);
	TRY(waiters_finish(collector, now));
	waiters_stop(collector);
	waits_of(collector)->has_given_way = true;
	return proc_waits_start(
		collector->all, collector->event,
		error_new("on this kernel, so many context switches would slow the machine"));
}

/* Fits the sampling to the number of waits that have come. */
static struct error *review(struct collector *collector, uint64_t now)
{
	struct bpf_waits *waits = waits_of(collector);
	struct bpf_control *control = capture_bpf(collector->all->capture)->control;
	uint64_t interval = now - waits->reviewed_at, rate = waits->reports * SECOND / interval;
	uint64_t hits = __atomic_exchange_n(&control->kprobe_hits, 0, __ATOMIC_RELAXED);
	struct losses losses = { .event = collector->event,
				 .lost = __atomic_exchange_n(&control->lost[REPORTER_OF_WAITS], 0,
							     __ATOMIC_RELAXED) };

	waits->reviewed_at = now;
	waits->reports = 0;
	if (rate > MAX_WAITS_PER_SECOND || losses.lost)
		control->wait_threshold =
			MIN(UINT64_C(2) * control->wait_threshold, LONGEST_THRESHOLD);
	else if (rate < MAX_WAITS_PER_SECOND / 4)
		control->wait_threshold = MAX(control->wait_threshold / 2, SHORTEST_THRESHOLD);
	TRY(session_add_losses(collector->session, now, &losses));
	if (hits * SECOND / interval / collector->session->recording.cpus_watched >
	    MAX_KPROBE_HITS_PER_SECOND)
		return give_way_to_proc(collector, now);
	return NULL;
}

static struct error *poll_waits(struct collector *collector, struct poll_time time)
{
	struct bpf_waits *waits = waits_of(collector);

	if (waits->has_given_way || time.now < waits->reviewed_at + SLICE_LENGTH / 2)
		return NULL;
	TRY(waiters_check(&waits->waiters, time, time.now + WORK_PER_POLL));
	return review(collector, time.now);
}

static struct error *start(struct collector *collector)
{
	static const struct wait_method method = { .is_due = is_due, .check = check };

	waits_of(collector)->reviewed_at = collector_now(collector);
	return waiters_start(collector, &method);
}

static struct error *on_task(struct collector *collector, const struct record *record)
{
	return waits_of(collector)->has_given_way ? NULL : waiters_on_task(collector, record);
}

static struct error *on_sample(struct collector *collector, struct live_sample *sample)
{
	return waits_of(collector)->has_given_way ? NULL : waiters_on_sample(collector, sample);
}

static struct error *finish(struct collector *collector, uint64_t now)
{
	return waits_of(collector)->has_given_way ? NULL : waiters_finish(collector, now);
}

static struct sentence explain(const struct collector *collector)
{
	if (waits_of(collector)->has_given_way)
		return (struct sentence){};
	return format_sentence(
		"By BPF, with their wakers. Those under %s are sampled.",
		format_wait(capture_bpf(collector->all->capture)->control->wait_threshold).text);
}

const struct collector_ops bpf_waits_collector = { .feature = "Waits",
						   .size = sizeof(struct bpf_waits),
						   .start = start,
						   .on_task = on_task,
						   .on_sample = on_sample,
						   .store = store,
						   .poll = poll_waits,
						   .complete_until = waiters_complete_until,
						   .explain = explain,
						   .finish = finish,
						   .stop = waiters_stop };

struct error *waits_begin(struct collectors *all)
{
	struct bpf *bpf = capture_bpf(all->capture);
	uint32_t *event = &all->session->wait_event;

	if (!capture_has_all_cpus(all->capture))
		return error_usage(
			"a thread that waits is on no CPU, so waits cannot be sampled with -C");
	TRY(collectors_add_event(all, WAIT_EVENT, PERF_COUNT_SW_CONTEXT_SWITCHES, 1, event));
	if (bpf)
		bpf->control->wait_threshold = SHORTEST_THRESHOLD;

	struct error *refusal = capture_attach_waits(all->capture, *event);

	if (refusal)
		return proc_waits_start(all, *event, refusal);
	return collectors_start(all, &bpf_waits_collector, *event);
}
