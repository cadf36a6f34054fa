/*
 * Any range that is loaded from sums has the amounts that its samples have. Small limits of a plan
 * make a short archive take each of the ways that a long one would.
 */
#include "archiving.h"

#include <fcntl.h>
#include <inttypes.h>

#include "archive/load.h"
#include "history/notes.h"
#include "query/counters.h"
#include "query/memory.h"
#include "record/wall_clock.h"
#include "session/allocation_site.h"
#include "session/oom_kills.h"
#include "session/process_items.h"
#include "session/wait_site.h"
#include "synthetic.h"

#define WALL (1800000000 * SECOND)
#define LENGTH (HOUR + HOUR / 4)
#define TICK (SECOND / 2)
#define ROUNDS 12
#define SERVER 100
#define THREADS 4
#define FIRST_JOB 1000
#define HELD_ALLOCATIONS 16
#define SPIKE_START (2000 * SECOND)
#define SPIKE_LENGTH (20 * SECOND)
#define SPIKE_OFFSET 0x9990
#define STALL_START (2500 * SECOND + 12345)
#define STALL_LENGTH (300 * MILLISECOND + 678)

enum { CPU_CLOCK, WAITS, PAGES, BLOCKS, KILLS, CALLS };

struct story {
	struct synthetic *synthetic;
	struct session *session;
	uint64_t random;
	struct open_span *waits[THREADS], *allocations[HELD_ALLOCATIONS];
	int32_t job;
	struct archive archive;
};

static uint64_t now(const struct story *story)
{
	return SYNTHETIC_ORIGIN + story->synthetic->time;
}

static bool happens(struct story *story, uint64_t one_in)
{
	return !random_below(&story->random, one_in);
}

static struct thread *thread_of(struct story *story, int32_t pid, int32_t tid)
{
	struct thread *thread;

	assert_ok(machine_get_thread(&story->session->machine, pid, tid, &thread));
	return thread;
}

static void add_sample(struct story *story, int32_t pid, int32_t tid)
{
	uint64_t addresses[4];
	size_t depth = 1 + random_below(&story->random, ARRAY_SIZE(addresses));
	uint64_t period =
		happens(story, 500) ? 5 * SECOND : MILLISECOND + random_below(&story->random, 9);

	for (size_t i = 0; i < depth; i++)
		addresses[i] = slot_address(i % 2) + 16 * (1 + random_below(&story->random, 3));
	story->synthetic->cpu = random_below(&story->random, SYNTHETIC_CPUS);
	synthetic_sample(story->synthetic, pid, tid, period, addresses, depth);
}

/* Gives the caller a reference. */
static struct span_site site_of(struct story *story, uint32_t event, int32_t tid,
				const struct wait_facts *facts)
{
	uint64_t chain[] = { PERF_CONTEXT_USER,
			     slot_address(0) + 16 * random_below(&story->random, 2) };
	struct record_layout layout = story->synthetic->layout;
	struct record record = { .type = PERF_RECORD_SAMPLE,
				 .misc = PERF_RECORD_MISC_USER,
				 .pid = SERVER,
				 .tid = tid,
				 .time = now(story),
				 .layout = &layout,
				 .sample.ip = chain[1],
				 .sample.chain = cursor_over(chain, sizeof(chain), false) };
	struct thread *thread = thread_of(story, SERVER, tid);
	struct span_site site;

	layout.event = event;
	if (facts)
		assert_ok(wait_site_of(story->session, &record, thread, event, facts, &site));
	else
		assert_ok(saved_site_of(story->session, &record, thread, &site));
	return site;
}

static void add_span(struct story *story, struct span span, struct open_span **open)
{
	struct history *history = &story->session->history;

	assert_ok(open ? history_open_span(history, &span, open)
		       : history_add_span(history, &span));
	span_site_release(history, span.site);
}

static void end_wait(struct story *story, struct open_span *open)
{
	struct wait_facts facts = session_wait_facts(story->session, open->span.site);
	struct history *history = &story->session->history;
	struct span ended = open->span;

	facts.waker =
		(struct other_thread){ SERVER, SERVER + (int32_t)random_below(&story->random, 2),
				       "waker" };
	ended.to = now(story) - random_below(&story->random, TICK / 2);
	ended.is_unfinished = false;
	span_site_hold(history, ended.site);
	assert_ok(wait_site_set_facts(story->session, &ended.site, &facts));
	assert_ok(history_close_span(history, open, &ended));
	span_site_release(history, ended.site);
}

/* The threads' waits last for about a second, ten seconds, two minutes and twenty minutes. */
static void wait_and_wake(struct story *story)
{
	struct wait_facts polling = { .state = STATE_SLEEPING,
				      .kind = WAIT_POLL,
				      .resource = "pipe 7" };
	uint64_t ticks = 2;

	for (int i = 0; i < THREADS; i++, ticks *= 10) {
		if (story->waits[i] && happens(story, ticks))
			end_wait(story, TAKE(story->waits[i]));
		if (!story->waits[i])
			add_span(story,
				 (struct span){
					 .from = now(story),
					 .site = site_of(story, WAITS, SERVER + 1 + i, &polling) },
				 &story->waits[i]);
	}
	/* This one was kept by chance. */
	add_span(story,
		 (struct span){ .from = now(story) - 1000,
				.to = now(story),
				.value = MILLISECOND,
				.site = site_of(story, WAITS, SERVER, &QUEUED_WAIT) },
		 NULL);
}

static void allocate(struct story *story)
{
	size_t slot =
		random_below(&story->random, 1 + random_below(&story->random, HELD_ALLOCATIONS));
	struct span span = { .from = now(story),
			     .value = 4096 * (1 + slot),
			     .kind = slot % 2 ? SPAN_BLOCKS : SPAN_PAGES,
			     .site = site_of(story, slot % 2 ? BLOCKS : PAGES, SERVER, NULL) };

	if (story->allocations[slot] && !happens(story, 10))
		assert_ok(history_end_span(&story->session->history, story->allocations[slot],
					   now(story), false));
	add_span(story, span, &story->allocations[slot]);
}

/* Jobs use three pids in turn, and run a second program after a while. */
static void run_job(struct story *story)
{
	struct synthetic *synthetic = story->synthetic;
	int32_t pid = FIRST_JOB + story->job % 3;
	const struct thread *known = machine_find_thread(&story->session->machine, pid);

	if (!known || known->exited != STILL_RUNNING)
		synthetic_fork(synthetic, SERVER, pid, pid);
	else if (happens(story, 40))
		synthetic_process(synthetic, pid, format_label("job%d", story->job % 5).text, 2);
	if (happens(story, 20))
		assert_ok(session_set_rss(story->session, thread_of(story, pid, pid), now(story),
					  MIB + random_below(&story->random, MIB)));
	add_sample(story, pid, pid);
	if (!happens(story, 150))
		return;
	if (happens(story, 5))
		assert_ok(session_add_oom_kill(story->session,
					       &(struct record){ .time = now(story) },
					       thread_of(story, pid, pid), KILLS));
	synthetic_exit(synthetic, pid, pid);
	story->job++;
}

static void tick(struct story *story)
{
	struct history *history = &story->session->history;
	struct counter_value changes[SYNTHETIC_CPUS] = { { .value = random_below(&story->random,
										 9) } };
	uint64_t time = story->synthetic->time;

	if (happens(story, 3))
		assert_ok(session_set_rss(story->session, thread_of(story, SERVER, SERVER),
					  now(story), GIB + random_below(&story->random, GIB)));
	add_sample(story, SERVER, SERVER);
	wait_and_wake(story);
	run_job(story);
	if (happens(story, 20))
		allocate(story);
	if (happens(story, 10))
		add_span(story,
			 (struct span){ .from = now(story) - TICK,
					.to = now(story),
					.value = TICK,
					.kind = SPAN_CALL,
					.site = site_of(story, CALLS, SERVER, NULL) },
			 NULL);
	if (happens(story, 100))
		assert_ok(session_add_losses(story->session, now(story),
					     &(struct losses){ .lost = 3, .skipped = 2 }));
	assert_ok(history_add_reading(history,
				      (struct time_range){ now(story), now(story) + SLICE_LENGTH },
				      changes, SYNTHETIC_CPUS));
	if (time - SPIKE_START < SPIKE_LENGTH)
		synthetic_sample(story->synthetic, SERVER, SERVER, TICK,
				 &(uint64_t){ slot_address(0) + SPIKE_OFFSET }, 1);
	if (time - (STALL_START + STALL_LENGTH) < TICK)
		add_span(story,
			 (struct span){ .from = SYNTHETIC_ORIGIN + STALL_START,
					.to = SYNTHETIC_ORIGIN + STALL_START + STALL_LENGTH,
					.site = site_of(story, WAITS, SERVER, &QUEUED_WAIT) },
			 NULL);
}

static void add_events(struct recording *recording)
{
	static const char *const names[] = { WAIT_EVENT, MEMORY_EVENT, HEAP_EVENT, OOM_EVENT,
					     CALL_EVENT };
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_BPF_OUTPUT,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_CALLCHAIN };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_ok(recording_add_event(recording, &attr, names[i]));
	assert_ok(recording_add_counter(recording, (struct counter){ .name = "c" }));
	recording_note_wall_clock(recording, SYNTHETIC_ORIGIN, WALL);
}

/* All tests read the one archive that this records. */
static int tell_story(void **state)
{
	AUTO(text_vector_free) text_vector notes = {};
	struct story *story = *state = calloc(1, sizeof(*story));
	struct sink *sink;

	if (!story || synthetic_set_up((void **)&story->synthetic))
		return -1;

	struct synthetic *synthetic = story->synthetic;

	story->session = synthetic->session;
	story->random = 1;
	add_events(&story->session->recording);
	synthetic_process(synthetic, SERVER, "server", 2);
	for (int i = 1; i <= THREADS; i++)
		synthetic_fork(synthetic, SERVER, SERVER, SERVER + i);
	assert_ok(archiver_new("days", (struct archive_limits){}, &notes, &sink));
	assert_ok(sink_begin(sink, story->session, &notes));
	for (synthetic->time = TICK; synthetic->time <= LENGTH; synthetic->time += TICK) {
		if (synthetic->time % (100 * SECOND) == 0) {
			synthetic_seal(synthetic);
			assert_ok(sink_advance(sink, now(story)));
			assert_ok(workspace_settle(&synthetic->workspace));
		}
		if (synthetic->time < LENGTH)
			tick(story);
	}
	assert_ok(sink_finish(sink));
	sink_free(sink);
	assert_ok(archive_open(&story->archive, "days", &notes));
	return 0;
}

static int forget_story(void **state)
{
	AUTO_FREE struct story *story = *state;

	archive_deinit(&story->archive);
	return synthetic_tear_down((void **)&story->synthetic);
}

/* One view of an archive, in a workspace of its own. */
struct loaded {
	struct workspace workspace;
	struct session *session;
	struct load load;
	size_t groups; /* whose sums the plan has chosen */
};

static void loaded_deinit(struct loaded *loaded)
{
	load_deinit(&loaded->load);
	workspace_deinit(&loaded->workspace);
}

static void load_view(struct loaded *loaded, const struct archive *archive,
		      const struct source_view *view, struct plan_limits limits)
{
	struct plan plan;

	*loaded = (struct loaded){};
	assert_ok(workspace_init(&loaded->workspace));
	assert_ok(session_new(&loaded->workspace, &(struct session_options){}, &loaded->session));
	assert_ok(plan_init(&plan, archive, view, &limits));
	vector_for_each(piece, &plan.pieces)
		loaded->groups += piece_segments(piece) > 1;
	assert_ok(load_init(&loaded->load, loaded->session, archive, &plan));
	for (bool is_done = false; !is_done;) {
		if (load_is_waiting(&loaded->load))
			workers_wait(loaded->workspace.workers, false);
		assert_ok(load_step(&loaded->load, &is_done));
	}
	assert_ok(session_finish(loaded->session, archive->times.to));
}

enum way { BY_SEGMENTS, BY_GROUPS, MERGED, WAYS };

static struct plan_limits limits_for(enum way way)
{
	struct plan_limits limits = usual_plan_limits;

	limits.samples = 0;
	if (way != BY_SEGMENTS)
		limits.segments = 0;
	if (way == MERGED)
		limits.unmerged_entries = 1;
	return limits;
}

/* What a count tells apart. */
enum detail {
	WITH_PIDS = 1,
	WITH_CALLERS = 2,
	WITH_CPUS = 4,
	USUAL_DETAIL = WITH_PIDS | WITH_CALLERS
};

struct amount {
	uint64_t key, period, count, longest;
};

struct count {
	struct session *session;
	unsigned detail;
	struct table amounts;
};

static void count_deinit(struct count *count)
{
	table_deinit(&count->amounts);
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
	return hash_mix(hash, hash_bytes(text, strlen(text)));
}

static uint64_t mix_stack(const struct count *count, uint64_t hash, uint32_t stack)
{
	const struct stacks *stacks = &count->session->history.stacks;
	const struct function *function;

	for (; stack; stack = count->detail & WITH_CALLERS ? stack_caller(stacks, stack) : 0) {
		struct frame *frame = frame_at(stacks, stack_frame(stacks, stack));

		assert_ok(frame_function(frame, &function));
		hash = mix_text(hash, function ? function->name->text : "");
		hash = hash_mix(hash_mix(hash, frame->key.offset),
				pair_key(frame->key.kind, frame->key.cpumode));
		hash = hash_mix(hash, frame_is_mark(&frame->key) ? frame->key.version : 0);
	}
	return hash;
}

static struct error *count_entry(void *context, const struct entry *entry)
{
	struct count *count = context;
	const struct context_key *key = context_at(&count->session->history, entry->site.context);
	const struct thread *thread = key->comm->thread;
	uint64_t hash = mix_text(string_hash(key->payload),
				 count->session->recording.events.items[key->event].name);
	uint32_t number;

	hash = mix_text(mix_text(hash, key->comm->name->text), string_text(key->cgroup));
	if (count->detail & WITH_PIDS)
		hash = mix_text(hash_mix(hash, pair_key(thread->process->pid, thread->tid)),
				string_text(key->cmdline));
	if (count->detail & WITH_CPUS)
		hash = hash_mix(hash, entry->cpu);
	hash = mix_stack(count, mix_stack(count, hash, entry->site.stack),
			 entry->site.native_stack);
	TRY(table_intern(&count->amounts, &hash, &number));

	struct amount *amount = table_at(&count->amounts, number);

	amount->period += entry->period;
	amount->count += entry->count;
	amount->longest = MAX(amount->longest, time_range_length(entry->times));
	return NULL;
}

static struct count count_range(struct session *session, struct time_range range, unsigned detail)
{
	AUTO(selection_deinit) struct selection selection;
	struct count count = { session, detail, TABLE_OF(struct amount, uint64_t) };

	assert_ok(selection_init(&selection, &session->history, range,
				 SELECT_ALL_SPANS & ~SELECT_RSS));
	for (size_t step = 0; step < selection_steps(&selection); step++)
		assert_ok(selection_visit(&selection, step, count_entry, &count));
	return count;
}

static void assert_same_amounts(struct session *summed, struct session *plain,
				struct time_range range, unsigned detail)
{
	AUTO(count_deinit) struct count found = count_range(summed, range, detail);
	AUTO(count_deinit) struct count expected = count_range(plain, range, detail);

	assert_int_equal(found.amounts.count, expected.amounts.count);
	for (uint32_t i = 0; i < expected.amounts.count; i++) {
		const struct amount *right = table_at(&expected.amounts, i);
		uint32_t number = table_find(&found.amounts, &right->key);

		assert_int_not_equal(number, TABLE_ABSENT);

		const struct amount *amount = table_at(&found.amounts, number);

		assert_int_equal(amount->period, right->period);
		assert_int_equal(amount->count, right->count);
		assert_int_equal(amount->longest, right->longest);
	}
}

/* What is not counted by its site. */
struct totals {
	struct memory_use memory;
	uint64_t processes, peak, counted, lost, skipped;
};

static struct error *note_peak(void *totals, const struct entry *level)
{
	((struct totals *)totals)->peak = MAX(((struct totals *)totals)->peak, level->period);
	return NULL;
}

static struct totals totals_of(struct session *session, struct time_range range)
{
	AUTO(table_deinit)
	struct table processes = TABLE_OF(struct process_memory, struct process *);
	AUTO(selection_deinit) struct selection selection;
	struct query query = { .sessions = &session,
			       .session_count = 1,
			       .range = range,
			       .filter = &(struct filter){} };

	assert_ok(memory_by_process(&processes, &query));

	struct totals totals = { .memory = memory_of_all(&processes),
				 .processes = processes.count };

	assert_ok(selection_init(&selection, &session->history, range, SELECT_RSS));
	assert_ok(selection_visit_all_spans(&selection, note_peak, &totals));
	vector_for_each(slice, &selection.slices) {
		totals.counted += (*slice)->reading ? (*slice)->reading->changes[0].value : 0;
		totals.lost += slice_losses(*slice, NO_EVENT).lost;
		totals.skipped += slice_losses(*slice, NO_EVENT).skipped;
	}
	return totals;
}

static void assert_same_totals(struct session *summed, struct session *plain,
			       struct time_range range)
{
	struct totals found = totals_of(summed, range), expected = totals_of(plain, range);

	assert_int_equal(found.processes, expected.processes);
	assert_int_equal(found.memory.before, expected.memory.before);
	assert_int_equal(found.memory.after, expected.memory.after);
	assert_int_equal(found.peak, expected.peak);
	assert_int_equal(found.counted, expected.counted);
	assert_int_equal(found.lost, expected.lost);
	assert_int_equal(found.skipped, expected.skipped);
}

static struct time_range random_range(uint64_t *random, uint64_t length, uint64_t unit)
{
	uint64_t a = random_below(random, length / unit) * unit,
		 b = random_below(random, length / unit) * unit;

	return (struct time_range){ MIN(a, b), MAX(a, b) + unit };
}

/* Gives the number of groups that were read. */
static size_t assert_sums_are_exact(const struct archive *archive, const struct source_view *view)
{
	AUTO(loaded_deinit) struct loaded plain;
	size_t groups = 0;

	load_view(&plain, archive, view, usual_plan_limits);
	assert_false(plain.load.plan.is_summed);
	for (enum way way = 0; way < WAYS; way++) {
		AUTO(loaded_deinit) struct loaded summed;

		load_view(&summed, archive, view, limits_for(way));
		assert_true(summed.load.plan.is_summed);
		assert_int_equal(summed.session->oom_kills, plain.session->oom_kills);
		assert_int_equal(summed.session->notes.count, plain.session->notes.count);
		for (size_t i = 0; i < VIEW_RANGES; i++) {
			assert_same_amounts(summed.session, plain.session, view->ranges[i],
					    USUAL_DETAIL | (view->needs_cpus ? WITH_CPUS : 0));
			assert_same_totals(summed.session, plain.session, view->ranges[i]);
		}
		groups += summed.groups;
	}
	return groups;
}

static void each_segment_has_sums_and_each_hour_too(void **state)
{
	const struct story *story = *state;

	assert_int_equal(story->archive.segments.count, 15);
	for (size_t i = 0; i < story->archive.segments.count; i++) {
		const struct sums_place *sums = story->archive.segments.items[i].sums;

		assert_int_equal(sums[SUMS_OF_SEGMENT].segments, 1);
		assert_int_equal(sums[SUMS_OF_GROUP].segments, i == 11 ? 12 : 0);
	}
}

static void the_whole_is_exact(void **state)
{
	struct story *story = *state;
	AUTO(loaded_deinit) struct loaded summed;

	assert_int_equal(assert_sums_are_exact(&story->archive,
					       &(struct source_view){ .ranges = { ALL_TIME } }),
			 2);
	load_view(&summed, &story->archive, &(struct source_view){ .ranges = { ALL_TIME } },
		  limits_for(MERGED));
	assert_true(summed.session->oom_kills > 0);
	assert_int_equal(summed.session->oom_kills, story->session->oom_kills);
	assert_int_equal(totals_of(summed.session, ALL_TIME).counted,
			 totals_of(story->session, ALL_TIME).counted);
}

static void random_ranges_are_exact(void **state)
{
	const struct story *story = *state;
	uint64_t random = 2;

	for (int i = 0; i < ROUNDS; i++) {
		struct source_view view = { .needs_cpus = i % 4 == 3 };

		view.ranges[0] = random_range(&random, LENGTH, i % 4 ? SLICE_LENGTH : 300 * SECOND);
		if (i % 2)
			view.ranges[1] = random_range(&random, LENGTH, SLICE_LENGTH);
		assert_sums_are_exact(&story->archive, &view);
	}
}

static void a_range_that_goes_on_from_a_group_is_exact(void **state)
{
	const struct story *story = *state;
	struct source_view view = { .ranges = { { 0, HOUR + 401 * SECOND } } };

	assert_int_equal(assert_sums_are_exact(&story->archive, &view), 2);
}

struct sightings {
	const struct history *history;
	uint64_t spike, stalls;
};

static struct error *look_for_incidents(void *context, const struct entry *entry)
{
	struct sightings *seen = context;

	if (stack_leaf(&seen->history->stacks, entry->site.stack)->offset == SPIKE_OFFSET)
		seen->spike += entry->period;
	seen->stalls += entry->times.from == WALL + STALL_START && entry->period == STALL_LENGTH &&
			entry->count == 1;
	return NULL;
}

static struct sightings incidents_in(struct session *session, struct time_range range)
{
	AUTO(selection_deinit) struct selection selection;
	struct sightings seen = { .history = &session->history };

	assert_ok(selection_init(&selection, &session->history, range, SELECT_WAITS));
	for (size_t step = 0; step < selection_steps(&selection); step++)
		assert_ok(selection_visit(&selection, step, look_for_incidents, &seen));
	return seen;
}

static void a_spike_keeps_its_step_and_a_stall_its_times(void **state)
{
	static const uint64_t steps[WAYS] = { 0, 120 * SECOND, 120 * SECOND };
	static const uint64_t resolutions[WAYS] = { 300 * SECOND, HOUR, LENGTH };
	const struct story *story = *state;

	for (enum way way = 0; way < WAYS; way++) {
		AUTO(loaded_deinit) struct loaded summed;
		struct time_range spike = { SPIKE_START - steps[way], SPIKE_START + SPIKE_LENGTH };

		load_view(&summed, &story->archive, &(struct source_view){ .ranges = { ALL_TIME } },
			  limits_for(way));
		assert_int_equal(incidents_in(summed.session, spike).spike, SPIKE_LENGTH);
		assert_int_equal(incidents_in(summed.session, ALL_TIME).stalls, 1);
		assert_int_equal(summed.load.sums.time_resolution, resolutions[way]);
	}
}

static void assert_limit_is_told(struct story *story, struct plan_limits limits, unsigned detail,
				 const char *words)
{
	AUTO(loaded_deinit) struct loaded plain, summed;
	struct source_view view = { .ranges = { ALL_TIME } };

	load_view(&plain, &story->archive, &view, usual_plan_limits);
	load_view(&summed, &story->archive, &view, limits);
	assert_same_amounts(summed.session, plain.session, ALL_TIME, detail);
	assert_int_equal(summed.session->notes.count, plain.session->notes.count + 1);
	assert_non_null(strstr(*vector_last(&summed.session->notes), words));
}

static void beyond_the_limit_of_stacks_self_shares_stay_exact(void **state)
{
	struct plan_limits limits = limits_for(BY_GROUPS);

	limits.stacks = 20;
	assert_limit_is_told(*state, limits, WITH_PIDS, "too many different stacks");
}

static void beyond_the_limit_of_tasks_the_shares_of_names_stay_exact(void **state)
{
	struct plan_limits limits = limits_for(BY_GROUPS);

	limits.task_bytes = 8 * KIB;
	assert_limit_is_told(*state, limits, WITH_CALLERS, "by their names alone");
}

static void far_beyond_the_limit_of_sums_both_give_way(void **state)
{
	struct story *story = *state;
	AUTO(loaded_deinit) struct loaded plain, summed;
	struct source_view view = { .ranges = { ALL_TIME } };
	struct plan_limits limits = limits_for(BY_SEGMENTS);

	limits.most_entries = 1000;
	load_view(&plain, &story->archive, &view, usual_plan_limits);
	load_view(&summed, &story->archive, &view, limits);
	assert_same_amounts(summed.session, plain.session, ALL_TIME, 0);
	assert_int_equal(summed.session->notes.count, plain.session->notes.count + 2);
}

static void flip_byte(const struct archive *archive, size_t position, enum sums_kind kind)
{
	const struct segment *segment = &archive->segments.items[position];
	AUTO_CLOSE int fd = open(segment_path(archive, segment).text, O_RDWR | O_CLOEXEC);
	off_t offset = (off_t)(segment->sums[kind].offset + segment->sums[kind].size / 2);
	uint8_t byte;

	assert_true(read_exactly(fd, &byte, 1, offset));
	byte ^= 1;
	assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
}

static void damaged_sums_are_made_anew(void **state)
{
	struct story *story = *state;
	AUTO(loaded_deinit) struct loaded plain, summed;
	struct source_view view = { .ranges = { ALL_TIME } };

	load_view(&plain, &story->archive, &view, usual_plan_limits);
	flip_byte(&story->archive, 11, SUMS_OF_GROUP);
	flip_byte(&story->archive, 3, SUMS_OF_SEGMENT);
	load_view(&summed, &story->archive, &view, limits_for(BY_GROUPS));
	flip_byte(&story->archive, 11, SUMS_OF_GROUP);
	flip_byte(&story->archive, 3, SUMS_OF_SEGMENT);
	assert_same_amounts(summed.session, plain.session, ALL_TIME, USUAL_DETAIL);
	assert_int_equal(summed.session->history.gaps.count, 0);
}

/* Those of the first version have no sums. The last has Python and JIT code. */
static void each_version_of_the_format_is_summed_exactly(UNUSED void **state)
{
	static const char *const names[] = { "archive1", "archive1-waits", "archive1-spans",
					     "archive2" };
	uint64_t random = 3;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		AUTO(text_vector_free) text_vector notes = {};
		AUTO(archive_deinit) struct archive archive;
		struct source_view view = { .ranges = { ALL_TIME } };

		assert_ok(archive_open(
			&archive, path_format("%s/%s", getenv("FIXTURES"), names[i]).text, &notes));
		assert_int_equal(archive.segments.items->sums->segments, i == 3);
		assert_sums_are_exact(&archive, &view);
		view.ranges[0] =
			random_range(&random, time_range_length(archive.times), SLICE_LENGTH);
		assert_sums_are_exact(&archive, &view);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_segment_has_sums_and_each_hour_too),
		cmocka_unit_test(the_whole_is_exact),
		cmocka_unit_test(random_ranges_are_exact),
		cmocka_unit_test(a_range_that_goes_on_from_a_group_is_exact),
		cmocka_unit_test(a_spike_keeps_its_step_and_a_stall_its_times),
		cmocka_unit_test(beyond_the_limit_of_stacks_self_shares_stay_exact),
		cmocka_unit_test(beyond_the_limit_of_tasks_the_shares_of_names_stay_exact),
		cmocka_unit_test(far_beyond_the_limit_of_sums_both_give_way),
		cmocka_unit_test(damaged_sums_are_made_anew),
	};
	const struct CMUnitTest of_fixtures[] = {
		cmocka_unit_test(each_version_of_the_format_is_summed_exactly),
	};

	return cmocka_run_group_tests(of_fixtures, NULL, NULL) +
	       cmocka_run_group_tests(tests, tell_story, forget_story);
}
