#include "source/live.h"

#include <math.h>

#include "base/units.h"
#include "capture/kernel.h"
#include "collect/idle.h"
#include "collect/java.h"
#include "collect/processes.h"
#include "collect/reconcile.h"
#include "collect/remote_stacks.h"
#include "collect/stack_copies.h"
#include "collect/waits.h"

/* Polls come this long after a slice's end, when its last records have surely been written. */
#define POLL_DELAY (5 * MILLISECOND)
/* The share of each slice that taking in samples may use, and how much of it without a break. */
#define WORK_PER_SLICE (80 * MILLISECOND)
#define WORK_PER_CALL (10 * MILLISECOND)
#define RECORDS_PER_CLOCK_CHECK 256
#define MIN_QUOTA 2000
/* Nanoseconds. It errs on the low side, so that nothing is skipped on a guess. */
#define FIRST_SAMPLE_COST 250
#define EXIT_GRACE SECOND
/* A script may end within one slice, so its interpreter is looked for often at first. */
#define LAUNCH_TIME (300 * MILLISECOND)
#define LAUNCH_POLL_INTERVAL (4 * MILLISECOND)

struct live_source {
	struct source source;
	struct session *session;
	struct host host;
	const struct kernel *kernel;
	struct live_options options;
	struct capture *capture;
	struct sorter sorter;
	struct reconciler reconciler;
	struct idle_filter idle;
	struct stack_copies copies;
	struct java_names java;
	struct remote_stacks remote;
	struct process_watch processes;
	struct waits waits;
	struct starvation starvation;
	struct live_statistics statistics;
	uint64_t next_poll, polled_until;
	uint64_t launch_ends; /* or 0 */
	bool has_backlog, ended, target_gone;
	double sample_cost; /* nanoseconds of CPU, smoothed */

	/* The rings hold samples of other tasks and of idling too, and so do their losses. */
	double samples_seen, samples_wanted; /* lately */
	struct losses losses;		     /* of the poll that is being taken in */
	uint64_t losses_since;

	struct counter_value *changes;
	uint64_t counters_read;
};

static struct live_source *source_of(const struct session *session)
{
	assert(session_is_live(session));
	return CONTAINER_OF(session->source, struct live_source, source);
}

/* By the records' clock. The work itself is timed by the real one. */
static uint64_t live_now(const struct live_source *live)
{
	return live->kernel->now(live->kernel);
}

static void free_source(struct session *session)
{
	struct live_source *live = source_of(session);

	if (live->capture)
		capture_close(live->capture);
	sorter_deinit(&live->sorter);
	reconciler_deinit(&live->reconciler);
	idle_filter_deinit(&live->idle);
	stack_copies_deinit(&live->copies);
	java_names_deinit(&live->java);
	remote_stacks_deinit(&live->remote);
	process_watch_deinit(&live->processes);
	free(live->changes);
	free(live);
}

static const char *target_name(const struct session *session)
{
	return capture_target_text(live_capture(session));
}

static bool is_sampling(const struct session *session)
{
	return !source_of(session)->ended;
}

static void trim(struct session *session)
{
	if (source_of(session)->options.budget)
		session_trim(session, source_of(session)->options.budget);
}

static void let_go(struct session *session)
{
	waits_deinit(&source_of(session)->waits);
}

static const struct source_ops live_ops = { .is_live = true,
					    .name = target_name,
					    .is_growing = is_sampling,
					    .trim = trim,
					    .let_go = let_go,
					    .free = free_source };

static struct error *begin_python(struct live_source *live, const struct capture_config *config)
{
	struct session *session = live->session;

	TRY(pythons_new(session, capture_router(live->capture), &session->pythons));
	if (session->pythons->router && config->command_pid)
		live->launch_ends = live_now(live) + LAUNCH_TIME;
	if (!session->pythons->router && !live->options.budget &&
	    (session->pythons->interpreters.count || live->options.launches_python))
		return remote_stacks_prepare(&live->remote);
	return NULL;
}

struct error *session_open_live(struct workspace *workspace, const struct capture_config *config,
				const struct live_options *options, struct session **result)
{
	struct live_source *live;
	struct session *session;

	TRY(session_new(workspace, &options->session, &session));
	TRY_ALLOC(live = malloc(sizeof(*live)));
	session->source = &live->source;
	*live = (struct live_source){ .source.ops = &live_ops,
				      .session = session,
				      .host = config->host,
				      .kernel = config->kernel ?: &real_kernel,
				      .options = *options,
				      .idle.machine = &session->machine,
				      .java = { session, .asks_everyone = options->attaches_jvm },
				      .remote.session = session,
				      .processes = { session,
						     .reads_cmdlines = !config->no_cmdlines },
				      .sample_cost = FIRST_SAMPLE_COST };
	TRY(session_begin(session, &live->host, (struct binaries_config){ .live = true }));
	TRY(capture_open(config, &session->recording, &session->notes, &live->capture));
	TRY(vector_reserve(&session->recording.events,
			   session->recording.events.count + MAX_LATE_EVENTS));
	session->options.chooses_stacks = config->stacks == STACKS_AUTO;
	live->waits = (struct waits){ session, live->capture, &live->processes,
				      .may_copy = config->stacks == STACKS_AUTO ||
						  config->stacks == STACKS_DWARF };
	live->copies = (struct stack_copies){ live->capture, .session = session };
	TRY_ALLOC(live->changes =
			  calloc(session_counter_cells(session) + 1, sizeof(*live->changes)));

	/* Changes during the survey are queued, and no sample is older than it. */
	TRY(reconciler_init(&live->reconciler, &session->machine, live->capture));
	if (reads_interpreters(config))
		TRY(begin_python(live, config));
	live->counters_read = live_now(live);
	history_start(&session->history, live->counters_read);
	live->next_poll = session->history.origin + SLICE_LENGTH + POLL_DELAY;
	*result = session;
	TRY(capture_start(live->capture));
	return options->samples_waits ? live_begin_waits(session) : NULL;
}

static struct error *add_sample(struct live_source *live, const struct record *record)
{
	struct session *session = live->session;
	const struct event *event = &session->recording.events.items[record->layout->event];
	struct thread *thread;
	bool is_wait = items_have(record->sample.items, ITEM_WAIT_REPORT), is_work = true;

	if (!record->pid && runs_while_idle(&event->attr))
		TRY(idle_sample_is_work(&live->idle, record, &is_work));
	if (!is_work)
		return NULL;
	TRY(reconcile_sample(&live->reconciler, record, &thread));
	if (!is_wait && is_duplicate_sample(&live->copies, thread, record))
		return NULL;
	live->samples_wanted++;
	TRY(process_watch_note_sample(&live->processes, record, thread));
	if (session->pythons)
		TRY(pythons_examine(session->pythons, thread->process));
	if (python_of(session->pythons, thread->process) && !session->pythons->router && !is_wait)
		TRY(remote_stacks_watch(&live->remote, thread, record->time));
	if (waits_are_on(&live->waits))
		TRY(waits_note_sample(&live->waits, record, thread));
	if (!is_wait)
		TRY(session_add_record(session, record));
	live->starvation.pid = record->pid;
	live->starvation.tid = record->tid;

	struct chain_outcome outcome = chain_outcome(session->chains);

	if (outcome.has_unnamed_jit_code && !live->ended)
		TRY(java_names_miss(&live->java, thread->process));
	return stack_copies_note(&live->copies, thread, record, outcome);
}

static struct error *add_record(struct live_source *live, const void *bytes)
{
	struct record record;
	bool is_wanted;

	TRY(capture_decode(live->capture, bytes, &record, &is_wanted));
	live->samples_seen += record.type == PERF_RECORD_SAMPLE;
	if (!is_wanted)
		return record.type == PERF_RECORD_SAMPLE
			       ? reconciler_note_outsider(&live->reconciler, record.pid)
			       : NULL;
	if (record.type == PERF_RECORD_SAMPLE)
		return add_sample(live, &record);
	if (record.type == PERF_RECORD_LOST) {
		live->losses.lost += record.lost;
		return NULL;
	}
	TRY(session_add_record(live->session, &record));
	if (waits_are_on(&live->waits))
		TRY(waits_note_record(&live->waits, &record));
	return live->session->pythons ? pythons_note_record(live->session->pythons, &record) : NULL;
}

/* The missing samples are taken to be wanted as often as those that came. */
static struct error *add_losses(struct live_source *live)
{
	double wanted = live->samples_seen > 0 ? live->samples_wanted / live->samples_seen : 1;
	struct losses losses = { .lost = llround(wanted * (double)live->losses.lost),
				 .overwritten = llround(wanted * (double)live->losses.overwritten),
				 .skipped = llround(wanted * (double)live->losses.skipped),
				 .thinned = capture_take_thinned(live->capture) };

	live->losses = (struct losses){};
	return session_add_losses(live->session, live->losses_since, &losses);
}

/* Takes in records that are due, until @deadline. */
static struct error *take_records(struct live_source *live, uint64_t deadline)
{
	bool is_timed = live->sorter.queue.count - live->sorter.taken >= RECORDS_PER_CLOCK_CHECK;
	uint64_t began = is_timed ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0, count = 0;

	live->has_backlog = false;
	for (const void *bytes;
	     !live->has_backlog && (bytes = sorter_take(&live->sorter, live->polled_until));) {
		TRY(add_record(live, bytes));
		live->has_backlog =
			++count % RECORDS_PER_CLOCK_CHECK == 0 && clock_now() > deadline;
	}
	if (count >= RECORDS_PER_CLOCK_CHECK)
		live->sample_cost +=
			((double)(clock_read(CLOCK_THREAD_CPUTIME_ID) - began) / (double)count -
			 live->sample_cost) /
			16;
	sorter_recycle(&live->sorter);
	/* Before the next call, a query may let go of a frame that a waiting sample names. */
	return history_flush(&live->session->history);
}

static struct error *drain_rings(struct live_source *live, uint64_t now, bool is_last)
{
	struct session *session = live->session;
	double affordable = MAX(WORK_PER_SLICE / live->sample_cost, MIN_QUOTA);
	uint64_t since = MAX(live->polled_until, session->history.origin);
	struct capture_poll poll;

	TRY(capture_poll(live->capture, &live->sorter,
			 live->options.budget ? (uint64_t)affordable : UINT64_MAX, &poll));
	TRY(sorter_sort(&live->sorter));
	if (session->pythons)
		TRY(pythons_poll(session->pythons, now));
	TRY(binaries_refresh(session->binaries, clock_now(), is_last));
	if (poll.metadata_lost_since)
		reconciler_doubt_since(&live->reconciler, poll.metadata_lost_since);
	live->statistics.paused += poll.paused;
	live->statistics.ring_time += saturating_sub(poll.time, since) * poll.rings;
	live->polled_until = is_last ? UINT64_MAX : poll.time;
	if (!losses_samples(&live->losses))
		live->losses_since = MIN(since, now);
	live->losses.overwritten += poll.overwritten;
	live->losses.skipped += poll.skipped;
	if (poll.queued) {
		live->samples_seen /= 4;
		live->samples_wanted /= 4;
	}
	/* Each file that these records map is examined once, and after all of them were written. */
	binaries_forget_examined(session->binaries);
	return NULL;
}

static struct error *read_counters(struct live_source *live)
{
	struct session *session = live->session;
	struct time_range interval = { live->counters_read, live_now(live) };
	bool were_counting = !capture_counters_stopped_at(live->capture);

	live->counters_read = interval.to;
	TRY(capture_read_counters(live->capture, live->changes));
	if (!were_counting || !session_counter_cells(session))
		return NULL;
	TRY(history_add_reading(&session->history, interval, live->changes,
				session_counter_cells(session)));

	uint64_t switches = capture_counters_stopped_at(live->capture);

	if (!switches)
		return NULL;
	return text_vector_note(&session->notes,
				"the counters were stopped, as they slow a thread that switches %s "
				"times a second; name them with --counters to keep them",
				format_rounded((double)switches).text);
}

static struct error *finish_poll(struct live_source *live, uint64_t now)
{
	struct session *session = live->session;

	TRY(add_losses(live));
	TRY(process_watch_measure(&live->processes, now));
	if (waits_are_on(&live->waits))
		TRY(waits_check(&live->waits, live_now(live), live->polled_until));
	if (session->recording.counts_tasks && live->options.budget)
		starvation_check(&live->starvation, &session->machine, live->capture, now);
	TRY(history_seal(
		&session->history,
		saturating_sub(live->polled_until, waits_are_on(&live->waits) ? WAIT_LAG : 0)));
	machine_retire(&session->machine, saturating_sub(live->polled_until, EXIT_GRACE));
	trim(session);
	TRY(stack_copies_review(&live->copies, now));
	return reconcile_changes(&live->reconciler, now);
}

static uint64_t next_look(const struct live_source *live)
{
	return MIN(remote_stacks_deadline(&live->remote), waits_deadline(&live->waits));
}

/* What BPF is not there to do is done between polls. */
static struct error *look_from_outside(struct live_source *live, uint64_t now)
{
	if (now >= remote_stacks_deadline(&live->remote))
		TRY(remote_stacks_take(&live->remote, now));
	if (now < waits_deadline(&live->waits))
		return NULL;
	/* A thread's stack means nothing without its newest mappings. */
	TRY(drain_rings(live, now, false));
	TRY(take_records(live, now + WORK_PER_CALL));
	return waits_check(&live->waits, now, live->polled_until);
}

struct error *live_poll(struct session *session)
{
	struct live_source *live = source_of(session);
	uint64_t now = live_now(live), elapsed = now - session->history.origin;

	if (live->ended)
		return NULL;
	if (now >= next_look(live)) {
		TRY(look_from_outside(live, now));
		if (now < live->next_poll)
			return NULL;
	}
	if (!live->has_backlog) {
		bool is_due = now >= live->next_poll;

		live->target_gone = is_due && capture_target_gone(live->capture);
		if (live->target_gone ||
		    (live->options.duration && elapsed >= live->options.duration))
			return live_end(session);
		TRY(drain_rings(live, now, false));
		if (is_due && now + SLICE_LENGTH / 2 >=
				      live->counters_read + capture_counter_interval(live->capture))
			TRY(read_counters(live));
		if (is_due)
			live->next_poll =
				now - (elapsed - POLL_DELAY) % SLICE_LENGTH + SLICE_LENGTH;
	}
	TRY(take_records(live, clock_now() + WORK_PER_CALL));
	return live->has_backlog ? NULL : finish_poll(live, now);
}

struct error *live_end(struct session *session)
{
	struct live_source *live = source_of(session);
	uint64_t now = live_now(live);

	if (live->ended)
		return NULL;
	live->ended = true;
	capture_stop(live->capture);
	TRY(read_counters(live));
	TRY(drain_rings(live, now, true));
	TRY(take_records(live, UINT64_MAX));
	live->losses.lost += capture_unannounced_losses(live->capture);
	TRY(add_losses(live));
	if (waits_are_on(&live->waits))
		TRY(waits_finish(&live->waits, now));
	return history_finish(&session->history, now);
}

uint64_t live_deadline(const struct session *session)
{
	const struct live_source *live = source_of(session);
	uint64_t end = live->options.duration ? session->history.origin + live->options.duration
					      : UINT64_MAX;

	if (live->ended)
		return UINT64_MAX;
	if (live->polled_until < live->launch_ends && !session->pythons->interpreters.count)
		end = MIN(end, live->polled_until + LAUNCH_POLL_INTERVAL);
	end = MIN(end, next_look(live));
	return live->has_backlog ? 0 : MIN(live->next_poll, end);
}

int live_fd(const struct session *session)
{
	return !session_is_growing(session) ? -1 : capture_fd(live_capture(session));
}

bool live_target_gone(const struct session *session)
{
	return source_of(session)->target_gone;
}

struct error *live_begin_waits(struct session *session)
{
	return waits_begin(&source_of(session)->waits);
}

uint64_t live_take_longest_stall(struct session *session)
{
	return waits_take_longest_stall(&source_of(session)->waits,
					source_of(session)->polled_until);
}

enum target_state live_target_state(const struct session *session)
{
	return source_of(session)->starvation.state;
}

struct error *live_insist_on_copies(struct session *session, int32_t pid)
{
	return stack_copies_insist(&source_of(session)->copies, pid);
}

struct error *live_ask_jvm(struct session *session, int32_t pid)
{
	return java_names_ask(&source_of(session)->java, pid);
}

struct capture *live_capture(const struct session *session)
{
	return source_of(session)->capture;
}

struct live_statistics live_statistics(const struct session *session)
{
	return source_of(session)->statistics;
}
