/* What goes on, and what ends, where one recording follows another. */
#include "archiving.h"

#include "archive/load.h"
#include "query/memory.h"
#include "record/wall_clock.h"
#include "session/allocation_site.h"
#include "session/process_items.h"
#include "session/wait_site.h"
#include "synthetic.h"

#define WALL (1800000000 * SECOND)
#define PID 100
#define TID 101
#define RUN_LENGTH (10 * SECOND)
#define RUN_EVERY (20 * SECOND)

enum { CPU_CLOCK, WAITS, PAGES, BLOCKS };

/* A session of its own for one recorder, which begins at @start on a clock that all share. */
static struct synthetic *begin_run(uint64_t start, int32_t pid, const char *name, uint64_t booted)
{
	static const char *const names[] = { WAIT_EVENT, MEMORY_EVENT, HEAP_EVENT };
	struct synthetic *run = synthetic_new();
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_BPF_OUTPUT,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_CALLCHAIN };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_ok(recording_add_event(&run->session->recording, &attr, names[i]));
	recording_note_wall_clock(&run->session->recording, SYNTHETIC_ORIGIN, WALL + booted);
	run->time = start;
	synthetic_seal(run);
	history_evict(&run->session->history, SYNTHETIC_ORIGIN + start, NULL, NULL);
	synthetic_process(run, pid, name, 1);
	synthetic_fork(run, pid, pid, pid + 1);
	return run;
}

static uint64_t now(const struct synthetic *run)
{
	return SYNTHETIC_ORIGIN + run->time;
}

static struct open_span *open_span(struct synthetic *run, int32_t pid, uint32_t event,
				   uint64_t bytes)
{
	static const uint8_t kinds[] = {
		[WAITS] = SPAN_WAIT, [PAGES] = SPAN_PAGES, [BLOCKS] = SPAN_BLOCKS
	};
	uint64_t chain[] = { PERF_CONTEXT_USER, slot_address(0) };
	struct record_layout layout = run->layout;
	struct record record = { .type = PERF_RECORD_SAMPLE,
				 .misc = PERF_RECORD_MISC_USER,
				 .pid = pid,
				 .tid = pid,
				 .time = now(run),
				 .layout = &layout,
				 .sample.ip = chain[1],
				 .sample.chain = cursor_over(chain, sizeof(chain), false) };
	struct span span = { .from = now(run), .value = bytes, .kind = kinds[event] };
	struct thread *thread = machine_find_thread(&run->session->machine, pid);
	struct open_span *open;

	layout.event = event;
	if (event == WAITS)
		assert_ok(wait_site_of(run->session, &record, thread, event,
				       &(struct wait_facts){ .state = STATE_SLEEPING },
				       &span.site));
	else
		assert_ok(saved_site_of(run->session, &record, thread, &span.site));
	assert_ok(history_open_span(&run->session->history, &span, &open));
	span_site_release(&run->session->history, span.site);
	return open;
}

/* Each second, the process takes @bytes of pages and of blocks, and its second thread runs. */
static void work(struct synthetic *run, int32_t pid, uint64_t bytes)
{
	assert_ok(session_set_rss(run->session, machine_find_thread(&run->session->machine, pid),
				  now(run), MIB));
	for (uint64_t end = run->time + RUN_LENGTH; run->time < end; run->time += SECOND) {
		synthetic_sample(run, pid, pid + 1, 1, &(uint64_t){ slot_address(0) }, 1);
		open_span(run, pid, PAGES, bytes);
		open_span(run, pid, BLOCKS, bytes);
	}
	synthetic_seal(run);
}

static struct sink *begin_archive(struct synthetic *run, text_vector *notes)
{
	struct sink *sink;

	assert_ok(archiver_new("days", (struct archive_limits){}, notes, &sink));
	assert_ok(sink_begin(sink, run->session, notes));
	return sink;
}

static void end_run(struct synthetic *run, struct sink *sink)
{
	assert_ok(sink_finish(sink));
	sink_free(sink);
	synthetic_free(run);
}

static void record_run(uint64_t start, int32_t pid, const char *name, uint64_t booted,
		       uint64_t bytes)
{
	AUTO(text_vector_free) text_vector notes = {};
	struct synthetic *run = begin_run(start, pid, name, booted);

	work(run, pid, bytes);
	end_run(run, begin_archive(run, &notes));
}

struct loaded {
	struct archive archive;
	struct workspace workspace;
	struct session *session;
	struct load load;
};

static void loaded_deinit(struct loaded *loaded)
{
	load_deinit(&loaded->load);
	workspace_deinit(&loaded->workspace);
	archive_deinit(&loaded->archive);
}

static void load_range(struct loaded *loaded, struct time_range range, bool is_summed)
{
	AUTO(text_vector_free) text_vector notes = {};
	struct source_view view = { .ranges = { range }, .needs_cpus = true };
	struct plan_limits limits = usual_plan_limits;
	struct plan plan;

	*loaded = (struct loaded){};
	limits.samples = is_summed ? 0 : limits.samples;
	assert_ok(archive_open(&loaded->archive, "days", &notes));
	assert_ok(workspace_init(&loaded->workspace));
	assert_ok(session_new(&loaded->workspace, &(struct session_options){}, &loaded->session));
	assert_ok(plan_init(&plan, &loaded->archive, &view, &limits));
	assert_ok(load_init(&loaded->load, loaded->session, &loaded->archive, &plan));
	for (bool is_done = false; !is_done;) {
		if (load_is_waiting(&loaded->load))
			workers_wait(loaded->workspace.workers, false);
		assert_ok(load_step(&loaded->load, &is_done));
	}
	assert_ok(session_finish(loaded->session, loaded->archive.times.to));
}

static struct error *add_period(void *sum, const struct entry *entry)
{
	*(uint64_t *)sum += entry->period;
	return NULL;
}

static uint64_t amount_of(struct session *session, struct time_range range, unsigned flags)
{
	AUTO(selection_deinit) struct selection selection;
	uint64_t sum = 0;

	assert_ok(selection_init(&selection, &session->history, range, flags));
	assert_ok(selection_visit_all_spans(&selection, add_period, &sum));
	return sum;
}

static void assert_held(uint64_t end, uint64_t bytes)
{
	struct time_range range = { 0, end };

	for (int is_summed = 0; is_summed < 2; is_summed++) {
		AUTO(loaded_deinit) struct loaded part, all;

		load_range(&part, range, is_summed);
		load_range(&all, ALL_TIME, false);
		assert_int_equal(amount_of(part.session, range, SELECT_PAGES), bytes);
		assert_int_equal(amount_of(part.session, range, SELECT_BLOCKS), bytes);
		assert_int_equal(amount_of(all.session, range, SELECT_PAGES), bytes);
		assert_int_equal(amount_of(all.session, range, SELECT_BLOCKS), bytes);
	}
}

static void memory_counts_until_the_next_run_begins(UNUSED void **state)
{
	record_run(0, PID, "server", 0, 1);
	record_run(RUN_EVERY, PID, "server", 0, 100);
	assert_held(5 * SECOND, 5);
	assert_held(RUN_LENGTH, 10);
	assert_held(RUN_EVERY, 10);
	assert_held(RUN_EVERY + 3 * SECOND, 300);
	assert_held(RUN_EVERY + RUN_LENGTH, 1000);
}

static void memory_does_not_count_beyond_a_gap_in_a_run(UNUSED void **state)
{
	AUTO(text_vector_free) text_vector notes = {};
	AUTO(archive_deinit) struct archive archive = {};
	struct synthetic *run = begin_run(0, PID, "server", 0);

	work(run, PID, 1);
	run->time = 700 * SECOND;
	work(run, PID, 100);
	end_run(run, begin_archive(run, &notes));
	assert_held(800 * SECOND, 1010);
	assert_ok(archive_open(&archive, "days", &notes));
	assert_int_equal(unlink(segment_path(&archive, &archive.segments.items[1]).text), 0);
	assert_held(300 * SECOND, 10);
	assert_held(800 * SECOND, 1000);
}

static void the_size_of_a_process_that_is_gone_ends_too(UNUSED void **state)
{
	struct time_range last = { RUN_EVERY + SECOND, RUN_EVERY + 2 * SECOND };

	record_run(0, PID, "server", 0, 1);
	record_run(RUN_EVERY, 2 * PID, "server", 0, 1);
	for (int is_summed = 0; is_summed < 2; is_summed++) {
		AUTO(loaded_deinit) struct loaded loaded;

		load_range(&loaded, ALL_TIME, is_summed);
		assert_int_equal(amount_of(loaded.session, last, SELECT_RSS), MIB);
	}
}

static void assert_sampled_threads(size_t count)
{
	for (int is_summed = 0; is_summed < 2; is_summed++) {
		AUTO(loaded_deinit) struct loaded loaded;
		AUTO(map_deinit) struct map threads = {};

		load_range(&loaded, ALL_TIME, is_summed);
		pool_for_each(id, &loaded.session->history.contexts) {
			const struct thread *thread =
				context_at(&loaded.session->history, id)->comm->thread;

			if (thread->tid == TID)
				assert_ok(map_set(&threads, thread->serial, true));
		}
		assert_int_equal(threads.count, count);
	}
}

static void a_thread_goes_on_within_its_boot_and_its_process(UNUSED void **state)
{
	record_run(0, PID, "server", 0, 1);
	record_run(RUN_EVERY, PID, "server", 0, 1);
	assert_sampled_threads(1);
	record_run(2 * RUN_EVERY, PID, "other", 0, 1);
	assert_sampled_threads(2);
	record_run(0, PID, "other", HOUR, 1);
	assert_sampled_threads(3);
}

static struct error *note_cpu(void *cpu, const struct entry *wait)
{
	*(uint32_t *)cpu = wait->cpu;
	return NULL;
}

static void a_wait_has_its_cpu_in_a_range_that_ends_before_it(UNUSED void **state)
{
	AUTO(text_vector_free) text_vector notes = {};
	struct synthetic *run = begin_run(0, PID, "server", 0);
	struct sink *sink = begin_archive(run, &notes);
	struct open_span *wait = open_span(run, PID, WAITS, 0);
	struct time_range range = { SECOND, 2 * SECOND };
	struct span ended = wait->span;

	work(run, PID, 1);
	assert_ok(sink_advance(sink, now(run)));
	assert_ok(workspace_settle(&run->workspace));
	ended.to = now(run) + SECOND;
	ended.cpu = 2;
	ended.is_unfinished = false;
	assert_ok(history_close_span(&run->session->history, wait, &ended));
	work(run, PID, 1);
	end_run(run, sink);
	for (int is_summed = 0; is_summed < 2; is_summed++) {
		AUTO(loaded_deinit) struct loaded loaded;
		AUTO(selection_deinit) struct selection selection;
		uint32_t cpu = 0;

		load_range(&loaded, range, is_summed);
		assert_int_equal(amount_of(loaded.session, range, SELECT_WAITS), SECOND);
		assert_ok(
			selection_init(&selection, &loaded.session->history, range, SELECT_WAITS));
		assert_ok(selection_visit_all_spans(&selection, note_cpu, &cpu));
		assert_int_equal(cpu, 2);
	}
}

static void an_open_wait_has_the_cgroup_of_its_thread(UNUSED void **state)
{
	struct synthetic *run = begin_run(0, PID, "server", 0);
	struct session *session = run->session;
	struct record sample = { .type = PERF_RECORD_SAMPLE,
				 .misc = PERF_RECORD_MISC_USER,
				 .pid = PID,
				 .tid = PID,
				 .time = now(run),
				 .layout = &run->layout,
				 .sample = { .ip = slot_address(0), .cgroup = 7 } };

	assert_ok(session_add_sample(session, &sample, machine_find_thread(&session->machine, PID),
				     &(struct chain_outcome){}));

	uint32_t context = open_span(run, PID, WAITS, 0)->span.site.context;

	assert_int_equal(context_at(&session->history, context)->cgroup_id, 7);
	synthetic_free(run);
}

/* Saves two parts of one history, and gives the pages that they hold together at @end. */
static uint64_t held_by_files(struct time_range first, struct time_range second, uint64_t end)
{
	struct synthetic *run = begin_run(0, PID, "server", 0);
	struct time_range range = { 0, end };

	work(run, PID, 1);
	work(run, PID, 100);

	struct session *files[] = { save_and_read(run->session, first),
				    save_and_read(run->session, second) };

	assert_ok(sessions_line_up(files, ARRAY_SIZE(files)));

	uint64_t bytes =
		amount_of(files[0], range, SELECT_PAGES) + amount_of(files[1], range, SELECT_PAGES);

	synthetic_free(run);
	return bytes;
}

static void memory_of_a_file_counts_until_another_takes_over(UNUSED void **state)
{
	struct time_range early = { 0, 5 * SECOND }, late = { 10 * SECOND, 15 * SECOND },
			  overlapping = { 3 * SECOND, 15 * SECOND };

	assert_int_equal(held_by_files(early, late, 5 * SECOND), 5);
	assert_int_equal(held_by_files(early, late, 15 * SECOND), 500);
	assert_int_equal(held_by_files(late, early, 15 * SECOND), 500);
	assert_int_equal(held_by_files(early, overlapping, 5 * SECOND), 5);
	assert_int_equal(held_by_files(early, overlapping, 15 * SECOND), 507);
	assert_int_equal(held_by_files(overlapping, early, 15 * SECOND), 507);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(memory_counts_until_the_next_run_begins),
		synthetic_test(memory_does_not_count_beyond_a_gap_in_a_run),
		synthetic_test(the_size_of_a_process_that_is_gone_ends_too),
		synthetic_test(a_thread_goes_on_within_its_boot_and_its_process),
		synthetic_test(a_wait_has_its_cpu_in_a_range_that_ends_before_it),
		synthetic_test(an_open_wait_has_the_cgroup_of_its_thread),
		synthetic_test(memory_of_a_file_counts_until_another_takes_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
