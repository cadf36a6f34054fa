#include "collect/waits.h"

#include <sys/resource.h>

#include "base/text.h"
#include "collect/blocked.h"
#include "session/wait_site.h"

#define SILENCE (WAIT_LAG / 2)
#define SHORTEST_INTERVAL (10 * MILLISECOND)
#define LONGEST_INTERVAL (WAIT_LAG - SLICE_LENGTH / 2)
/* Each round of looking takes at most this long, and the next goes on where it stopped. */
#define WORK_PER_CHECK (30 * MILLISECOND)
/* The record of a wait's end can be lost, so each long wait is confirmed now and then. */
#define CONFIRM_INTERVAL (20 * SECOND)

static void let_go(struct waits *waits, struct waiter *waiter)
{
	waits->open_files -= waiter->fd >= 0;
	close_fd(&waiter->fd);
	comm_release(waiter->comm);
}

void waits_deinit(struct waits *waits)
{
	vector_for_each(waiter, &waits->waiters)
		let_go(waits, waiter);
	vector_free(&waits->waiters);
	map_deinit(&waits->waiter_by_tid);
}

static struct waiter *find_waiter(const struct waits *waits, int32_t tid)
{
	uint64_t number = map_get(&waits->waiter_by_tid, (uint32_t)tid);

	return number ? &waits->waiters.items[number - 1] : NULL;
}

static void note_length(struct waits *waits, uint64_t from, uint64_t to)
{
	if (from > waits->began + SLICE_LENGTH)
		waits->longest_stall = MAX(waits->longest_stall, saturating_sub(to, from));
}

static void cancel_wait(struct waits *waits, struct waiter *waiter)
{
	if (waiter->wait)
		history_cancel_span(&waits->session->history, TAKE(waiter->wait));
}

static struct error *end_wait(struct waits *waits, struct waiter *waiter, uint64_t to, uint32_t cpu)
{
	if (!waiter->wait)
		return NULL;

	struct span ended = waiter->wait->span;

	ended.to = to;
	ended.cpu = MIN(cpu, UNKNOWN_CPU);
	ended.is_unfinished = cpu == UNKNOWN_CPU;
	TRY(history_close_span(&waits->session->history, waiter->wait, &ended));
	waiter->wait = NULL;
	if (waiter->is_stall)
		note_length(waits, waiter->since, to);
	return NULL;
}

static struct error *add_wait(struct waits *waits, const struct record *record,
			      struct waiter *waiter, struct thread *thread,
			      const struct wait_facts *facts, struct time_range times)
{
	struct session *session = waits->session;
	struct span span = { .from = times.from,
			     .to = times.to,
			     .cpu = MIN(record->cpu, UNKNOWN_CPU) };

	if (!time_range_length(times))
		return NULL;
	TRY(wait_site_of(session, record, thread, session->wait_event, facts, &span.site));

	struct error *error = waiter && waiter->wait ? history_close_span(&session->history,
									  TAKE(waiter->wait), &span)
						     : history_add_span(&session->history, &span);

	span_site_release(&session->history, span.site);
	return error;
}

static struct error *remove_waiter(struct waits *waits, struct waiter *waiter, uint64_t time)
{
	TRY(end_wait(waits, waiter, time, waiter->cpu));
	map_remove(&waits->waiter_by_tid, (uint32_t)waiter->comm->thread->tid);
	let_go(waits, waiter);
	*waiter = waits->waiters.items[--waits->waiters.count];
	if (waiter == waits->waiters.items + waits->waiters.count)
		return NULL;
	return map_set(&waits->waiter_by_tid, (uint32_t)waiter->comm->thread->tid,
		       waiter - waits->waiters.items + 1);
}

/* Threads of the kernel have no memory, and wait for work all their lives. */
static struct error *add_waiter(struct waits *waits, struct thread *thread, uint64_t time)
{
	struct waiter *known = find_waiter(waits, thread->tid);

	if (known && known->comm->thread != thread)
		TRY(remove_waiter(waits, known, time));
	else if (known)
		return NULL;
	if (thread->exited != STILL_RUNNING || !thread->process->space.count)
		return NULL;
	TRY(vector_reserve(&waits->waiters, waits->waiters.count + 1));
	TRY(map_set(&waits->waiter_by_tid, (uint32_t)thread->tid, waits->waiters.count + 1));
	return vector_push(&waits->waiters,
			   (struct waiter){ comm_hold(thread->newest), .since = time, .fd = -1 });
}

static struct error *add_if_watched(struct waits *waits, struct thread *thread, uint64_t time)
{
	if (!thread || !capture_has_thread(waits->capture, thread->process->pid, thread->tid))
		return NULL;
	return add_waiter(waits, thread, time);
}

struct error *waits_begin(struct waits *waits)
{
	struct session *session = waits->session;
	struct rlimit files = {};

	TRY(capture_begin_waits(waits->capture, &waits->is_sampled));
	TRY(session_add_late_event(session, WAIT_EVENT, 1, &session->wait_event));

	uint64_t now = clock_now();

	getrlimit(RLIMIT_NOFILE, &files);
	waits->file_limit = files.rlim_cur / 4;
	waits->began = waits->reviewed_at = now;
	history_note_waits(&session->history, now);
	map_for_each(slot, &session->machine.threads)
		TRY(add_if_watched(waits, map_slot_pointer(slot), now));
	if (waits->is_sampled)
		return NULL;
	return text_vector_note(
		&session->notes,
		"without BPF, waits are estimated from /proc, and their wakers are not known");
}

/* /proc is ahead of the rings, so a wait may have been named before its thread's code was known. */
static void look_again_if_early(struct waits *waits, struct waiter *waiter, uint64_t change)
{
	if (!waiter->wait || change >= waiter->looked_at)
		return;
	cancel_wait(waits, waiter);
	if (!waits->is_sampled)
		waiter->owed += (int64_t)(waiter->looked_at - waiter->since);
}

struct error *waits_note_record(struct waits *waits, const struct record *record)
{
	struct waiter *waiter = find_waiter(waits, record->tid);

	if (record->type == PERF_RECORD_EXIT && waiter)
		return remove_waiter(waits, waiter, record->time);
	if (waiter && (record->type == PERF_RECORD_COMM || record->type == PERF_RECORD_MMAP2))
		look_again_if_early(waits, waiter, record->time);
	if (record->type != PERF_RECORD_FORK && record->type != PERF_RECORD_MMAP2)
		return NULL;
	return waiter && record->type != PERF_RECORD_FORK
		       ? NULL
		       : add_if_watched(waits,
					machine_find_thread(&waits->session->machine, record->tid),
					record->time);
}

static struct error *add_reported(struct waits *waits, const struct record *record,
				  struct thread *thread, struct waiter *waiter)
{
	struct cursor bytes;
	struct routed_wait wait;

	items_find(record->sample.items, ITEM_WAIT_REPORT, &bytes);
	cursor_copy(&bytes, &wait, sizeof(wait));

	uint64_t woken_at = record->time - wait.since_waking,
		 from = saturating_sub(woken_at, wait.blocked);
	struct wait_facts facts = { .waker_tid = (int32_t)wait.waker_tid,
				    .state =
					    wait.is_uninterruptible ? STATE_DISK : STATE_SLEEPING };

	if (record->sample.register_abi == PERF_SAMPLE_REGS_ABI_64)
		facts.kind = wait_kind_of(
			(struct blocking_call){ wait.call, wait.argument, wait.file_mode },
			facts.state);
	wait.waker[sizeof(wait.waker) - 1] = '\0';
	text_copy(facts.waker, sizeof(facts.waker),
		  wait.by_interrupt ? INTERRUPT_WAKER : wait.waker);
	note_length(waits, is_stall(facts.kind) ? from : woken_at, record->time);
	waits->reported++;
	TRY(add_wait(waits, record, waiter, thread, &facts,
		     (struct time_range){ MAX(from, waits->began), woken_at }));
	return add_wait(
		waits, record, waiter, thread,
		&(struct wait_facts){ .state = STATE_RUNNABLE, .kind = WAIT_CPU },
		(struct time_range){ MAX(record->time - wait.queued, waits->began), record->time });
}

struct error *waits_note_sample(struct waits *waits, const struct record *record,
				struct thread *thread)
{
	bool is_wait = items_have(record->sample.items, ITEM_WAIT_REPORT);

	TRY(add_waiter(waits, thread, record->time));

	struct waiter *waiter = find_waiter(waits, thread->tid);

	if (waiter && waits->is_sampled) {
		/* The record tells more than /proc did, so it stands for all that is not sealed. */
		if (!is_wait && record->time < waiter->looked_at)
			cancel_wait(waits, waiter);
		if (!is_wait)
			TRY(end_wait(waits, waiter, record->time, record->cpu));
		waiter->since = record->time;
	}
	return is_wait && waits->is_sampled ? add_reported(waits, record, thread, waiter) : NULL;
}

static bool read_times(struct waits *waits, struct waiter *waiter, struct task_times *times)
{
	const struct thread *thread = waiter->comm->thread;

	if (waiter->fd >= 0)
		return read_task_times(waiter->fd, times);

	AUTO_CLOSE int fd = host_task_open(waits->session->machine.host, thread->process->pid,
					   thread->tid, "schedstat");
	bool is_there = read_task_times(fd, times);

	if (is_there && !waits->is_sampled && waits->open_files < waits->file_limit) {
		waiter->fd = TAKE_OR(fd, -1);
		waits->open_files++;
	}
	return is_there;
}

/* Begins a wait at @from if the thread is blocked, or else if it is known to be @starved. */
static struct error *look(struct waits *waits, struct waiter *waiter, uint64_t from,
			  bool is_starved)
{
	struct session *session = waits->session;
	struct blocked_thread found;

	TRY(process_watch_note_sample(waits->processes,
				      &(struct record){ .time = from, .sample = {} },
				      waiter->comm->thread));
	TRY(look_at_thread(session, waiter->comm->thread, waits->may_copy, &found));
	waiter->cpu = found.cpu;
	if (is_starved && found.facts.state == STATE_RUNNABLE)
		TRY(queued_site_of(session, waiter->comm->thread, &found.site));
	if (!found.site.stack)
		return NULL;

	struct error *error = history_open_span(&session->history,
						&(struct span){ .from = from, .site = found.site },
						&waiter->wait);

	span_site_release(&session->history, found.site);
	waiter->since = from;
	waiter->is_stall = is_stall(found.facts.kind);
	return error;
}

static struct error *check_if_silent(struct waits *waits, struct waiter *waiter,
				     struct task_times times, uint64_t now)
{
	bool has_run = times.running != waiter->times.running;

	if (waiter->wait && !has_run)
		return NULL;
	if (waiter->wait) {
		cancel_wait(waits, waiter);
		waiter->since = MAX(waiter->since, now - LONGEST_INTERVAL);
	}
	/* A thread can run without samples, if the event is no clock. */
	if (has_run && waiter->looked_at > waiter->since)
		waiter->since = waiter->looked_at;
	return look(waits, waiter, waiter->since, !has_run);
}

static struct error *add_queued(struct waits *waits, struct waiter *waiter, struct time_range times)
{
	struct history *history = &waits->session->history;
	struct span_site site;

	if (!time_range_length(times))
		return NULL;
	TRY(queued_site_of(waits->session, waiter->comm->thread, &site));

	struct error *error =
		history_add_span(history, &(struct span){ .from = times.from,
							  .to = times.to,
							  .site = site,
							  .cpu = MIN(waiter->cpu, UNKNOWN_CPU) });

	note_length(waits, times.from, times.to);
	span_site_release(history, site);
	return error;
}

/*
 * The kernel tells how long the thread has run and been queued, so the rest is exactly the time
 * that it was blocked. That goes to the next place where it is seen blocked.
 */
static struct error *account(struct waits *waits, struct waiter *waiter, struct task_times times,
			     uint64_t now)
{
	uint64_t from = waiter->looked_at ?: waiter->since;
	struct task_times before = waiter->looked_at ? waiter->times : times;
	uint64_t ran = saturating_sub(times.running, before.running),
		 queued = saturating_sub(times.queued, before.queued);

	if (waiter->wait && !ran)
		return NULL;
	TRY(end_wait(waits, waiter, from, waiter->cpu));
	TRY(add_queued(waits, waiter,
		       (struct time_range){ now - MIN(queued, now - waits->began), now }));
	waiter->owed += (int64_t)(now - from) - (int64_t)(ran + queued);
	waiter->owed = CLAMP(waiter->owed, -(int64_t)WAIT_LAG, (int64_t)WAIT_LAG);
	TRY(look(waits, waiter, now - MAX(waiter->owed, 0), false));
	if (waiter->wait)
		waiter->owed = MIN(waiter->owed, 0);
	return NULL;
}

/* BPF passes over most short waits, and knows nothing of the one before a thread's first run. */
static bool may_end_unreported(const struct waiter *waiter)
{
	return waiter->looked_at < waiter->since + SILENCE || !waiter->times.running;
}

static bool is_due(const struct waits *waits, const struct waiter *waiter, uint64_t now,
		   uint64_t known)
{
	if (waits->is_sampled && waiter->wait)
		return may_end_unreported(waiter) ||
		       now > waiter->looked_at + CONFIRM_INTERVAL +
				       waiter->comm->serial % 100 * SLICE_LENGTH;
	if (waits->is_sampled)
		return known >= waiter->since + SILENCE || !waiter->looked_at;
	/* The longer a thread has slept, the less a little lateness matters. */
	return !waiter->wait ||
	       now - waiter->looked_at >= MIN((now - waiter->since) / 8, LONGEST_INTERVAL);
}

static struct error *check_waiter(struct waits *waits, struct waiter *waiter)
{
	struct task_times times;

	if (!waiter->comm->thread->listed || !read_times(waits, waiter, &times))
		return remove_waiter(waits, waiter, waiter->looked_at);

	uint64_t now = clock_now();

	TRY(waits->is_sampled ? check_if_silent(waits, waiter, times, now)
			      : account(waits, waiter, times, now));
	waiter->times = times;
	waiter->looked_at = waits->is_sampled ? clock_now() : now;
	return NULL;
}

static struct error *review(struct waits *waits, uint64_t now)
{
	if (!waits->is_sampled || now < waits->reviewed_at + SLICE_LENGTH / 2)
		return NULL;

	struct wait_review review =
		capture_review_waits(waits->capture, TAKE_OR(waits->reported, 0),
				     now - TAKE_OR(waits->reviewed_at, now));

	TRY(session_add_losses(
		waits->session, now,
		&(struct losses){ .lost = review.lost, .event = waits->session->wait_event }));
	if (!review.has_stopped)
		return NULL;
	waits->is_sampled = false;
	vector_for_each(waiter, &waits->waiters) {
		TRY(end_wait(waits, waiter, now, UNKNOWN_CPU));
		waiter->since = now;
		waiter->looked_at = 0;
	}
	return text_vector_note(&waits->session->notes,
				"on this kernel, sampling the waits of so many context switches "
				"would slow the machine, so they are now estimated from /proc");
}

uint64_t waits_deadline(const struct waits *waits)
{
	return waits_are_on(waits) && !waits->is_sampled ? waits->due : UINT64_MAX;
}

static struct error *check_all(struct waits *waits, uint64_t now, uint64_t known, uint64_t deadline)
{
	TRY(history_flush(&waits->session->history));
	for (size_t left = waits->waiters.count; left-- && waits->waiters.count;) {
		struct waiter *waiter =
			&waits->waiters.items[waits->next_to_check++ % waits->waiters.count];

		if (!is_due(waits, waiter, now, known))
			continue;
		TRY(check_waiter(waits, waiter));
		if (waiter->looked_at > deadline)
			break;
	}
	return NULL;
}

struct error *waits_check(struct waits *waits, uint64_t now, uint64_t known)
{
	TRY(review(waits, now));
	TRY(check_all(waits, now, known, now + WORK_PER_CHECK));

	/* An uneven pace keeps out of step with the program, and a long round earns a long rest. */
	uint64_t after = clock_now();

	waits->due = after + MAX(SHORTEST_INTERVAL / 2 + hash_mix(now, 0) % SHORTEST_INTERVAL,
				 MIN(20 * (after - now), SLICE_LENGTH));
	return NULL;
}

struct error *waits_finish(struct waits *waits, uint64_t now)
{
	TRY(check_all(waits, now, now + SILENCE, now + SECOND));
	vector_for_each(waiter, &waits->waiters)
		TRY(end_wait(waits, waiter, now, UNKNOWN_CPU));
	return NULL;
}

uint64_t waits_take_longest_stall(struct waits *waits, uint64_t now)
{
	vector_for_each(waiter, &waits->waiters)
		if (waiter->wait && waiter->is_stall)
			note_length(waits, waiter->since, now);
	return TAKE_OR(waits->longest_stall, 0);
}
