#include "source/live.h"

#include "capture/added_events.h"
#include "collect/absent_pages.h"
#include "collect/calls.h"
#include "collect/cmdlines.h"
#include "collect/counters.h"
#include "collect/heap.h"
#include "collect/idle.h"
#include "collect/interpreters.h"
#include "collect/java.h"
#include "collect/losses.h"
#include "collect/memory.h"
#include "collect/preload.h"
#include "collect/reconcile.h"
#include "collect/rss.h"
#include "collect/stack_copies.h"
#include "collect/starvation.h"
#include "collect/waits.h"

/* Polls come this long after a slice's end, when its last records have surely been written. */
#define POLL_DELAY (5 * MILLISECOND)
/* The share of each slice that taking in samples may use, and how much of it without a break. */
#define WORK_PER_SLICE (80 * MILLISECOND)
#define WORK_PER_CALL (10 * MILLISECOND)
#define RECORDS_PER_CLOCK_CHECK ((size_t)8 * RECORD_BATCH)
#define MANY_THREADS 1024
#define SHORT_FIRST_SLICE (10 * MILLISECOND)
#define MIN_QUOTA 2000
/* Nanoseconds. It errs on the low side, so that nothing is skipped on a guess. */
#define FIRST_SAMPLE_COST 250
#define EXIT_GRACE SECOND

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
	struct collectors collectors;
	struct loss_estimate losses;
	size_t sampled_events; /* The later events are the collectors' own, or were added. */
	struct live_statistics statistics;
	uint64_t next_poll, polled_until;
	bool has_backlog, ended, target_gone;
	double sample_cost; /* nanoseconds of CPU, smoothed */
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
	loss_estimate_deinit(&live->losses);
	free(live);
}

static const char *target_name(const struct session *session)
{
	return capture_target_text(source_of(session)->capture);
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
	collectors_stop(&source_of(session)->collectors);
}

static const struct source_ops live_ops = { .is_live = true,
					    .name = target_name,
					    .is_growing = is_sampling,
					    .step = live_poll,
					    .deadline = live_deadline,
					    .fd = live_fd,
					    .stop = live_end,
					    .trim = trim,
					    .let_go = let_go,
					    .free = free_source };

static struct error *start_collectors(struct live_source *live, const struct capture_config *config)
{
	bool copies_by_bpf = capture_copy_method(live->capture) == COPIES_BY_BPF;
	const struct {
		const struct collector_ops *ops;
		bool is_wanted;
	} table[] = {
		{ &bpf_copies_collector, copies_by_bpf },
		{ &second_sampler_collector, !copies_by_bpf },
		{ &absent_pages_collector,
		  config->stacks == STACKS_AUTO || config->stacks == STACKS_DWARF },
		{ &counters_collector, true },
		{ &cmdlines_collector, true },
		{ &rss_collector, true },
		{ &interpreters_collector, reads_interpreters(config) },
		{ &remote_stacks_collector, reads_interpreters(config) },
		{ &java_collector, true },
		{ &preload_collector, live->options.has_screen && !config->command_pid },
		{ &starvation_collector,
		  live->session->recording.counts_tasks && live->options.budget },
	};

	live->collectors = (struct collectors){ .session = live->session,
						.capture = live->capture,
						.kernel = live->kernel,
						.stacks = config->stacks,
						.reads_cmdlines = !config->no_cmdlines,
						.asks_every_jvm = live->options.attaches_jvm,
						.has_screen = live->options.has_screen,
						.launches_command = config->command_pid };
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (table[i].is_wanted)
			TRY(collectors_start(&live->collectors, table[i].ops, 0));
	return NULL;
}

/* Sampling begins only when the probes are in place, so that no call of a command is missed. */
static struct error *start_probes(struct live_source *live, const struct capture_config *config)
{
	const struct live_options *options = &live->options;
	struct collectors *all = &live->collectors;
	struct probe_request request = {
		.subject = { .purpose = FOR_CALLS, .names = options->timed_functions },
		.program = config->command_pid ? config->command_path : NULL,
		.budget = options->probe_budget / 100
	};

	if (!options->timed_functions.count && !options->probes_heap)
		return NULL;
	if (!config->command_pid && !config->pids.count && !config->tids.count)
		return error_usage("probes change the processes that they are in, so choose those "
				   "with -p, or give a command");
	if (options->timed_functions.count) {
		TRY(calls_begin(all, &request));
		TRY(probing_settle(calls_probing(all)));
	}
	if (!options->probes_heap)
		return NULL;
	request.subject = (struct probe_subject){ .purpose = FOR_HEAP };
	TRY(heap_begin(all, &request));
	return probing_settle(heap_probing(all));
}

static struct error *begin_memory(struct live_source *live)
{
	struct error *refusal = memory_begin(&live->collectors);

	if (!refusal || !live->options.may_lack_memory || refusal == error_no_memory())
		return refusal;

	struct error *error = text_vector_note(
		&live->session->notes, "%s; the archive has only the resident size of each process",
		refusal->message);

	error_free(refusal);
	return error;
}

struct error *session_open_live(struct workspace *workspace, const struct capture_config *config,
				const struct live_options *options, struct session **result)
{
	struct session_options session_options = options->session;
	struct live_source *live;
	struct session *session;

	session_options.chooses_stacks = config->stacks == STACKS_AUTO;
	TRY(session_new(workspace, &session_options, &session));
	TRY_ALLOC(live = malloc(sizeof(*live)));
	session->source = &live->source;
	*live = (struct live_source){ .source.ops = &live_ops,
				      .session = session,
				      .host = config->host,
				      .kernel = config->kernel ? config->kernel : &real_kernel,
				      .options = *options,
				      .idle = idle_filter_of(&session->machine),
				      .sample_cost = FIRST_SAMPLE_COST };
	live->host.workers = workspace->workers;
	TRY(session_begin(session, &live->host, (struct binaries_config){ .live = true }));
	/* Queries and saves point to events, which therefore must not move when one is added. */
	TRY(vector_reserve(&session->recording.events, MAX_EVENTS));
	TRY(capture_open(config, &session->recording, &session->notes, &live->capture));
	live->sampled_events = session->recording.events.count;

	/* Changes during the survey are queued, and no sample is older than it. */
	TRY(reconciler_init(&live->reconciler, &session->machine, live->capture));
	TRY(start_collectors(live, config));
	TRY(start_probes(live, config));
	if (options->samples_waits)
		TRY(waits_begin(&live->collectors));
	if (options->samples_memory)
		TRY(begin_memory(live));
	live->collectors.began = live_now(live);

	/* The first moment of a command would show only the kernel, at work on its exec. */
	bool shows_early = options->has_screen && !live->collectors.launches_command;

	history_start(&session->history,
		      live->collectors.began -
			      (shows_early ? SLICE_LENGTH - SHORT_FIRST_SLICE : 0));
	history_skip_until(&session->history, live->collectors.began);
	live->next_poll = session->history.origin + SLICE_LENGTH + POLL_DELAY;
	*result = session;
	TRY(capture_start(live->capture));
	TRY_COLLECTORS(&live->collectors, on_enable, live->collectors.began);
	return NULL;
}

static struct error *store_sample(struct live_source *live, struct live_sample *sample)
{
	uint32_t event = sample->record->layout->event, ring = sample->captured->ring;

	if (event < live->sampled_events || capture_has_added_event(live->capture, event)) {
		live->losses.thinned += event ? 0 : sample->captured->stride - 1;
		TRY(loss_estimate_want(&live->losses, ring, 0));
		return session_add_sample(live->session, sample->record, sample->thread,
					  &sample->outcome);
	}
	TRY(loss_estimate_want(&live->losses, ring, event));
	vector_for_each(collector, &live->collectors.running)
		if ((*collector)->event == event && (*collector)->ops->store)
			return (*collector)->ops->store(*collector, sample);
	return NULL;
}

static struct error *add_sample(struct live_source *live, const struct captured *captured)
{
	const struct record *record = &captured->record;
	struct live_sample sample = { .captured = captured, .record = record };
	bool is_work = true;

	TRY(loss_estimate_see(&live->losses, captured->ring));
	if (!captured->is_wanted)
		return reconciler_note_other_process(&live->reconciler, record->pid);
	if (!record->pid &&
	    runs_while_idle(&live->session->recording.events.items[record->layout->event].attr))
		TRY(idle_sample_is_work(&live->idle, record, &is_work));
	if (!is_work)
		return NULL;
	TRY(reconcile_sample(&live->reconciler, record, &sample.thread));
	TRY_COLLECTORS(&live->collectors, on_sample, &sample);
	if (sample.is_dropped)
		return NULL;
	TRY(store_sample(live, &sample));
	TRY_COLLECTORS(&live->collectors, on_stack, &sample);
	return NULL;
}

static struct error *add_record(struct live_source *live, const struct captured *captured)
{
	if (captured->record.type == PERF_RECORD_SAMPLE)
		return add_sample(live, captured);
	if (!captured->is_wanted)
		return NULL;
	if (captured->record.type == PERF_RECORD_LOST)
		return loss_estimate_add_lost(&live->losses, captured);
	TRY_COLLECTORS(&live->collectors, before_task, captured->record.time);
	TRY(session_add_record(live->session, &captured->record));
	TRY_COLLECTORS(&live->collectors, on_task, &captured->record);
	return NULL;
}

/*
 * Among thousands of threads, finding one takes three misses of the cache, each of which depends on
 * the one before. So each step is taken for all the samples before the next.
 */
static void prefetch_threads(const struct machine *machine, struct record *const *samples,
			     size_t count)
{
	const struct thread *threads[RECORD_BATCH];

	if (machine->threads.count < MANY_THREADS)
		return;
	for (size_t i = 0; i < count; i++)
		map_prefetch(&machine->threads, (uint32_t)samples[i]->tid);
	for (size_t i = 0; i < count; i++) {
		threads[i] = machine_find_thread(machine, samples[i]->tid);
		if (!threads[i])
			continue;
		__builtin_prefetch(threads[i]);
		__builtin_prefetch(&threads[i]->newest);
	}
	for (size_t i = 0; i < count; i++)
		if (threads[i])
			__builtin_prefetch(&threads[i]->newest->is_placeholder);
}

/* Takes in up to RECORD_BATCH records that are due, and tells how many there were. */
static struct error *take_batch(struct live_source *live, size_t *count)
{
	struct captured batch[RECORD_BATCH], *end = batch;
	struct record *samples[RECORD_BATCH];
	size_t sample_count = 0;

	for (; end < batch + RECORD_BATCH; end++) {
		const void *bytes = sorter_take(&live->sorter, live->polled_until);

		if (!bytes)
			break;
		TRY(capture_decode(live->capture, bytes, end));
		if (end->is_wanted && end->record.type == PERF_RECORD_SAMPLE)
			samples[sample_count++] = &end->record;
	}
	prefetch_threads(&live->session->machine, samples, sample_count);
	session_prefetch(live->session, samples, sample_count);
	for (const struct captured *captured = batch; captured < end; captured++)
		TRY(add_record(live, captured));
	*count = end - batch;
	return NULL;
}

/* Takes in the records that are due, until @deadline. */
static struct error *take_records(struct live_source *live, uint64_t deadline)
{
	/*
	 * Reading the thread's clock is a system call, which only a large number of records is
	 * worth.
	 */
	bool is_timed = live->sorter.queue.count - live->sorter.taken >= MIN_QUOTA;
	uint64_t began = is_timed ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0;
	size_t total = 0, count;

	do {
		TRY(take_batch(live, &count));
		total += count;
		live->has_backlog = count == RECORD_BATCH;
	} while (live->has_backlog && (total % RECORDS_PER_CLOCK_CHECK || clock_now() <= deadline));
	if (is_timed && total >= RECORDS_PER_CLOCK_CHECK) {
		double cost = (double)(clock_read(CLOCK_THREAD_CPUTIME_ID) - began) / (double)total;

		live->sample_cost += (cost - live->sample_cost) / 16;
	}
	sorter_recycle(&live->sorter);
	/* Before the next call, a query may let go of a frame that a waiting sample names. */
	return history_flush(&live->session->history);
}

static struct error *copy_rings(struct live_source *live, uint64_t now)
{
	double affordable = MAX(WORK_PER_SLICE / live->sample_cost, MIN_QUOTA);
	uint64_t since = MAX(live->polled_until, live->collectors.began);
	struct capture_poll poll;

	TRY(capture_poll(live->capture, &live->sorter,
			 live->options.budget ? (uint64_t)affordable : UINT64_MAX, &poll));
	TRY(sorter_sort(&live->sorter));
	if (poll.metadata_lost_since)
		reconciler_doubt_since(&live->reconciler, poll.metadata_lost_since);
	live->statistics.paused += poll.paused;
	live->statistics.ring_time += saturating_sub(poll.time, since) * poll.rings;
	live->polled_until = poll.time;
	return loss_estimate_add_poll(&live->losses, &poll, MIN(since, now));
}

static struct error *drain_rings(struct live_source *live, uint64_t now, bool is_last)
{
	struct session *session = live->session;

	TRY(copy_rings(live, now));
	if (is_last)
		live->polled_until = UINT64_MAX;
	TRY_COLLECTORS(&live->collectors, on_drain, now);
	TRY(binaries_refresh(session->binaries, clock_now(), is_last));
	/* Each file that these records map is examined once, and after all of them were written. */
	binaries_forget_examined(session->binaries);
	return NULL;
}

static struct error *finish_poll(struct live_source *live, uint64_t now)
{
	struct session *session = live->session;
	struct poll_time time = { .now = live_now(live), .known = live->polled_until };
	uint64_t complete_until = time.known;

	TRY(loss_estimate_flush(&live->losses, session));
	TRY_COLLECTORS(&live->collectors, poll, time);
	vector_for_each(collector, &live->collectors.running)
		if ((*collector)->ops->complete_until)
			complete_until =
				MIN(complete_until,
				    (*collector)->ops->complete_until(*collector, time.known));
	TRY(history_seal(&session->history, complete_until));
	machine_retire(&session->machine, saturating_sub(live->polled_until, EXIT_GRACE));
	trim(session);
	return reconcile_changes(&live->reconciler, now);
}

struct error *live_poll(struct session *session)
{
	struct live_source *live = source_of(session);
	uint64_t now = live_now(live), elapsed = now - session->history.origin;

	if (live->ended)
		return NULL;
	if (!live->has_backlog) {
		bool is_due = now >= live->next_poll;

		live->target_gone = is_due && capture_target_gone(live->capture);
		if (live->target_gone || (live->options.duration &&
					  now - live->collectors.began >= live->options.duration))
			return live_end(session);
		TRY(drain_rings(live, now, false));
		if (is_due)
			live->next_poll =
				now - (elapsed - POLL_DELAY) % SLICE_LENGTH + SLICE_LENGTH;
	}
	TRY(take_records(live, clock_now() + WORK_PER_CALL));
	return live->has_backlog ? NULL : finish_poll(live, now);
}

struct error *live_copy_rings(struct session *session)
{
	struct live_source *live = source_of(session);
	uint64_t now = live_now(live);

	if (live->ended || now < live->polled_until + SLICE_LENGTH / 2)
		return NULL;
	/* The collectors must hear of these records before any of them is taken in. */
	live->has_backlog = false;
	return copy_rings(live, now);
}

struct error *live_end(struct session *session)
{
	struct live_source *live = source_of(session);
	uint64_t now = live_now(live);

	if (live->ended)
		return NULL;
	live->ended = true;
	capture_stop(live->capture);
	TRY(drain_rings(live, now, true));
	TRY(take_records(live, UINT64_MAX));
	TRY(loss_estimate_flush(&live->losses, session));
	TRY_COLLECTORS(&live->collectors, finish, now);
	return history_finish(&session->history, now);
}

struct error *live_add_events(struct session *session, const char *list, u32_vector *events)
{
	struct live_source *live = source_of(session);
	AUTO_VECTOR i32_vector pids = {};

	if (live->ended)
		return error_new("sampling has ended");
	/* A process whose FORK is still in a ring would neither inherit the events nor get them. */
	if (!live->has_backlog)
		TRY(drain_rings(live, live_now(live), false));
	TRY(take_records(live, UINT64_MAX));
	map_for_each(slot, &session->machine.processes) {
		const struct process *process = map_slot_pointer(slot);

		if (process->pid > 0 && process->pid != getpid())
			TRY(vector_push(&pids, process->pid));
	}

	size_t known = session->recording.events.count;

	TRY(capture_add_events(live->capture, list, &pids, events));
	for (uint32_t event = known; event < session->recording.events.count; event++) {
		TRY(history_pause_event(&session->history, event, 0));
		history_resume_event(&session->history, event, live_now(live));
	}
	return NULL;
}

struct error *live_switch_event(struct session *session, uint32_t event, bool on)
{
	struct live_source *live = source_of(session);

	if (on)
		history_resume_event(&session->history, event, live_now(live));
	else
		TRY(history_pause_event(&session->history, event, live_now(live)));
	capture_switch_event(live->capture, event, on);
	return NULL;
}

uint64_t live_deadline(const struct session *session)
{
	const struct live_source *live = source_of(session);
	uint64_t end = live->options.duration ? live->collectors.began + live->options.duration
					      : UINT64_MAX;

	if (live->ended)
		return UINT64_MAX;
	vector_for_each(collector, &live->collectors.running)
		if ((*collector)->ops->deadline)
			end = MIN(end, (*collector)->ops->deadline(*collector));
	return live->has_backlog ? 0 : MIN(live->next_poll, end);
}

int live_fd(const struct session *session)
{
	return !session_is_growing(session) ? -1 : capture_fd(source_of(session)->capture);
}

bool live_target_gone(const struct session *session)
{
	return source_of(session)->target_gone;
}

struct collectors *live_collectors(const struct session *session)
{
	return &source_of(session)->collectors;
}

struct live_statistics live_statistics(const struct session *session)
{
	return source_of(session)->statistics;
}
