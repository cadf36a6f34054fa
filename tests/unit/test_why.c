/* Made-up histories with known incidents. Their processes run this test's own functions. */
#include "testing.h"

#include <link.h>

#include "archiving.h"
#include "export/report_why.h"
#include "record/wall_clock.h"
#include "session/process_items.h"
#include "session/wait_site.h"
#include "synthetic.h"

#define SHOP 100
#define BATCH 200
#define THREADS 8
#define WAITS 1 /* This is the position of their event. */
#define PERIOD (10 * MILLISECOND)
#define TENTH (SECOND / 10)

typedef int place(void);

/* Each returns another number, so that the compiler cannot make one of them. */
#define PLACE(name)                                                                                \
	static int name(void)                                                                      \
	{                                                                                          \
		return __LINE__;                                                                   \
	}
PLACE(serve)
PLACE(render)
PLACE(reindex)
PLACE(lookup)
PLACE(fetch_config)

static void add_record(struct synthetic *synthetic, int32_t pid, struct record record)
{
	record.misc = PERF_RECORD_MISC_USER;
	record.pid = record.tid = pid;
	record.time = SYNTHETIC_ORIGIN + synthetic->time;
	record.layout = &synthetic->layout;
	assert_ok(session_add_record(synthetic->session, &record));
}

/* The program is the first object that is listed. */
static int find_own_code(struct dl_phdr_info *program, UNUSED size_t size, void *data)
{
	struct record *mapping = data;

	for (size_t i = 0; i < program->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &program->dlpi_phdr[i];

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		mapping->mmap.start = program->dlpi_addr + segment->p_vaddr;
		mapping->mmap.length = segment->p_filesz;
		mapping->mmap.offset = segment->p_offset;
	}
	return true;
}

static void start_program(struct synthetic *synthetic, int32_t pid, const char *name)
{
	AUTO_FREE char *path = realpath("/proc/self/exe", NULL);
	struct record mapping = { .type = PERF_RECORD_MMAP2,
				  .mmap = { .executable = true, .path = path } };

	dl_iterate_phdr(find_own_code, &mapping);
	synthetic_comm(synthetic, pid, pid, name, true);
	add_record(synthetic, pid, mapping);
	for (int32_t i = 1; i < THREADS; i++)
		synthetic_fork(synthetic, pid, pid, pid + i);
}

static struct synthetic *begin(void **state)
{
	struct synthetic *synthetic = *state;

	synthetic->session->recording.counts_tasks = true;
	start_program(synthetic, SHOP, "shop");
	return synthetic;
}

static struct synthetic *begin_with_waits(void **state)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.sample_type = PERF_SAMPLE_CALLCHAIN };

	assert_ok(recording_add_event(&((struct synthetic *)*state)->session->recording, &attr,
				      WAIT_EVENT));
	return begin(state);
}

/* The function is called by serve(). */
static void sample(struct synthetic *synthetic, int32_t pid, place *function)
{
	synthetic_sample(synthetic, pid, pid, PERIOD,
			 (uint64_t[]){ (uintptr_t)function, (uintptr_t)serve + 1 }, 2);
}

/* It goes on for @duration, with each function on a CPU for so many percent of the time. */
static void run(struct synthetic *synthetic, uint64_t *seed, uint64_t duration, unsigned of_render,
		unsigned of_reindex)
{
	for (uint64_t end = synthetic->time + duration; synthetic->time < end;
	     synthetic->time += PERIOD) {
		if (random_below(seed, 100) < of_render)
			sample(synthetic, SHOP, render);
		if (random_below(seed, 100) < of_reindex)
			sample(synthetic, SHOP, reindex);
	}
}

static void add_wait(struct synthetic *synthetic, int32_t tid, place *function,
		     struct time_range range, struct wait_facts facts)
{
	struct thread *thread = machine_find_thread(&synthetic->session->machine, tid);
	struct record record = { PERF_RECORD_SAMPLE,
				 PERF_RECORD_MISC_USER,
				 thread->process->pid,
				 tid,
				 .time = SYNTHETIC_ORIGIN,
				 .layout = &synthetic->layout,
				 .sample.ip = (uintptr_t)function };
	struct span span = { .from = SYNTHETIC_ORIGIN + range.from,
			     .to = SYNTHETIC_ORIGIN + range.to };

	facts.state = facts.state ? facts.state : STATE_SLEEPING;
	assert_ok(wait_site_of(synthetic->session, &record, thread, WAITS, &facts, &span.site));
	assert_ok(history_add_span(&synthetic->session->history, &span));
	span_site_release(&synthetic->session->history, span.site);
}

static struct time_range seconds(uint64_t from, uint64_t to)
{
	return (struct time_range){ from * SECOND, to * SECOND };
}

static void find(struct synthetic *synthetic, struct time_range range, struct findings *findings)
{
	struct query query = synthetic_query(synthetic, 0, range);

	synthetic_seal(synthetic);
	assert_ok(findings_init_complete(findings, &query));
}

static const struct finding *find_one(struct synthetic *synthetic, struct findings *findings,
				      enum finding_kind kind, const char *symbol)
{
	find(synthetic, ALL_TIME, findings);
	if (findings->list.count > 1)
		fail_msg("also found: %s", *findings->list.items[1].sentences.items);
	assert_int_equal(findings->list.count, 1);
	assert_string_equal(finding_kind_name(findings->list.items->kind), finding_kind_name(kind));
	assert_string_equal(findings->list.items->symbol, symbol);
	return findings->list.items;
}

static void assert_calm(struct synthetic *synthetic, struct time_range range)
{
	AUTO(findings_deinit) struct findings findings = {};

	find(synthetic, range, &findings);
	if (findings.list.count)
		fail_msg("found: %s", *findings.list.items->sentences.items);
}

static void assert_says(const text_vector *sentences, const char *words)
{
	vector_for_each(sentence, sentences)
		if (strstr(*sentence, words))
			return;
	fail_msg("no '%s' in '%s'", words, sentences->count ? *vector_last(sentences) : "");
}

static void assert_during(const struct finding *finding, struct time_range range,
			  uint64_t tolerance)
{
	assert_in_range(finding->range.from, saturating_sub(range.from, tolerance),
			range.from + tolerance);
	assert_in_range(finding->range.to, range.to - tolerance, range.to + tolerance);
}

static void the_noise_of_sampling_is_no_finding(void **state)
{
	uint64_t seed = 1;

	run(begin(state), &seed, 1200 * SECOND, 30, 10);
	assert_calm(*state, ALL_TIME);
	for (uint64_t from = 0; from < 1200; from += 240)
		assert_calm(*state, seconds(from, from + 5));
}

static void hot_code_has_its_function_caller_and_size(void **state)
{
	AUTO(findings_deinit) struct findings findings = {};
	uint64_t seed = 2;

	run(begin(state), &seed, 10 * SECOND, 100, 0);

	const struct finding *finding = find_one(*state, &findings, FINDING_CPU, "render");

	assert_says(&finding->sentences, "shop (pid 100) kept 1.00 CPUs busy.");
	assert_says(&finding->sentences, "100% of that was in render, called from serve.");
	assert_says(&findings.unmeasured, "waits");
}

static void a_spike_has_its_time_and_not_the_usual_function(void **state)
{
	AUTO(findings_deinit) struct findings findings = {};
	uint64_t seed = 3;

	run(begin(state), &seed, 40 * SECOND, 30, 0);
	run(*state, &seed, 2 * SECOND, 30, 100);
	run(*state, &seed, 30 * SECOND, 30, 0);
	assert_during(find_one(*state, &findings, FINDING_SPIKE, "reindex"), seconds(40, 42),
		      3 * TENTH);
	assert_true(findings.list.items->evidence.baseline.to <= 40 * SECOND);
	assert_float_equal(
		strtod(strstr(*findings.list.items->sentences.items, "against") + 7, NULL), 0.3,
		0.05);
	assert_calm(*state, seconds(50, 70));
}

static void a_spike_that_recurs_has_its_period(void **state)
{
	AUTO(findings_deinit) struct findings findings = {};
	uint64_t seed = 4;

	begin(state);
	for (int i = 0; i < 6; i++) {
		run(*state, &seed, 19 * SECOND, 5, 0);
		run(*state, &seed, SECOND, 5, 100);
	}
	run(*state, &seed, 10 * SECOND, 5, 0);

	const struct finding *finding = find_one(*state, &findings, FINDING_SPIKE, "reindex");

	assert_says(&finding->sentences, "shop had at least 6 spikes");
	assert_says(&finding->sentences, "about every 20s");
}

static void a_lasting_rise_is_a_change_even_if_only_the_time_after_it_is_asked_about(void **state)
{
	AUTO(findings_deinit) struct findings findings = {}, later = {};
	uint64_t seed = 5;

	run(begin(state), &seed, 60 * SECOND, 30, 0);
	run(*state, &seed, 60 * SECOND, 30, 90);
	assert_during(find_one(*state, &findings, FINDING_CHANGE, "reindex"), seconds(60, 120),
		      3 * TENTH);
	find(*state, seconds(90, 120), &later);
	assert_int_equal(later.list.items->kind, FINDING_CHANGE);
	assert_calm(*state, seconds(0, 50));
}

static void a_queue_for_a_lock_leads_to_its_holder(void **state)
{
	AUTO(findings_deinit) struct findings findings = {};
	struct synthetic *synthetic = begin_with_waits(state);
	struct wait_facts queued = { .kind = WAIT_LOCK,
				     .futex = 8,
				     .resource = "lock cache",
				     .holder = { SHOP, SHOP + 7, "shop" } };

	for (int32_t i = 0; i < 4; i++)
		add_wait(synthetic, SHOP + i, lookup, seconds(10, 13), queued);
	add_wait(synthetic, SHOP + 7, fetch_config, seconds(10, 13),
		 (struct wait_facts){ .kind = WAIT_SLEEP, .ending = ENDED_BY_TIMER });
	synthetic->time = 30 * SECOND;

	const struct finding *finding =
		find_one(synthetic, &findings, FINDING_LOCK, "fetch_config");

	assert_during(finding, seconds(10, 13), 0);
	assert_string_equal(finding->resource, "lock cache");
	assert_string_equal(finding->evidence.waiter, "lookup");
	assert_says(&finding->sentences,
		    "4 threads of shop (pid 100) waited for the lock cache in lookup.");
	assert_says(&finding->sentences, "12s of waiting");
	assert_says(&finding->sentences, "asleep in fetch_config");
}

static void two_locks_are_two_findings_that_begin_when_they_do(void **state)
{
	AUTO(findings_deinit) struct findings findings = {};
	struct synthetic *synthetic = begin_with_waits(state);
	struct wait_facts asleep = { .kind = WAIT_SLEEP, .ending = ENDED_BY_TIMER };

	for (int32_t i = 0; i < 5; i++)
		add_wait(synthetic, SHOP + i, lookup, seconds(2, 20),
			 (struct wait_facts){ .kind = WAIT_LOCK,
					      .futex = i < 3 ? 8 : 16,
					      .resource = i < 3 ? "lock a" : "lock b",
					      .holder = { SHOP, SHOP + (i < 3 ? 6 : 7), "shop" } });
	add_wait(synthetic, SHOP + 6, fetch_config, seconds(2, 20), asleep);
	add_wait(synthetic, SHOP + 7, reindex, seconds(2, 20), asleep);
	synthetic->time = 20 * SECOND;
	find(synthetic, ALL_TIME, &findings);
	assert_int_equal(findings.list.count, 2);
	assert_during(findings.list.items, seconds(2, 20), 0);
	assert_says(&findings.list.items[0].sentences,
		    "3 threads of shop (pid 100) waited for the lock a");
	assert_string_equal(findings.list.items[0].symbol, "fetch_config");
	assert_says(&findings.list.items[1].sentences,
		    "2 threads of shop (pid 100) waited for the lock b");
	assert_string_equal(findings.list.items[1].symbol, "reindex");
}

static void a_level_that_hovers_about_the_limit_is_no_spike(void **state)
{
	uint64_t seed = 9;

	run(begin(state), &seed, 20 * SECOND, 26, 0);
	run(*state, &seed, 30 * SECOND, 0, 0);
	assert_calm(*state, ALL_TIME);
}

static void the_threads_of_a_process_that_has_exited_are_still_one_program(void **state)
{
	AUTO(findings_deinit) struct findings findings = {};
	struct synthetic *synthetic = begin(state);

	for (int32_t i = 1; i <= 3; i++)
		synthetic_comm(synthetic, SHOP, SHOP + i, format_label("worker%d", i).text, false);
	for (int32_t i = 0; synthetic->time < 3 * SECOND; synthetic->time += PERIOD, i++)
		synthetic_sample(synthetic, SHOP, SHOP + 1 + i % 3, PERIOD,
				 (uint64_t[]){ (uintptr_t)render }, 1);
	for (int32_t i = THREADS; i--;)
		synthetic_exit(synthetic, SHOP, SHOP + i);
	synthetic->time += TENTH;
	assert_string_equal(find_one(synthetic, &findings, FINDING_CPU, "render")->comm, "shop");
}

static void a_pid_that_is_not_there_is_not_measured(void **state)
{
	AUTO(findings_deinit) struct findings findings = {};
	struct synthetic *synthetic = begin(state);
	uint64_t seed = 10;

	run(synthetic, &seed, SECOND, 100, 0);
	assert_ok(vector_push(&synthetic->filter.pids, BATCH));
	find(synthetic, ALL_TIME, &findings);
	assert_int_equal(findings.list.count, 0);
	assert_says(&findings.unmeasured, "the chosen tasks");
}

static void a_bad_moment_comes_before_a_steady_stall(void **state)
{
	AUTO(findings_deinit) struct findings findings = {};
	struct synthetic *synthetic = begin_with_waits(state);
	struct wait_facts asking = { .kind = WAIT_NETWORK, .resource = "tcp 10.0.0.9:5432" };

	for (uint64_t time = 0; time < 600 * SECOND; time += TENTH)
		add_wait(synthetic, SHOP, lookup, (struct time_range){ time, time + TENTH / 2 },
			 asking);
	for (int32_t i = 1; i < THREADS; i++)
		add_wait(synthetic, SHOP + i, fetch_config, seconds(300, 320), asking);
	synthetic->time = 600 * SECOND;
	find(synthetic, ALL_TIME, &findings);
	assert_int_equal(findings.list.count, 2);
	assert_during(findings.list.items, seconds(300, 320), 0);
	assert_string_equal(findings.list.items->symbol, "fetch_config");
	assert_during(&findings.list.items[1], seconds(0, 600), 0);
}

static void a_night_of_sums_gives_its_incidents_their_exact_times(void **state)
{
	AUTO(findings_deinit) struct findings findings = {}, within = {};
	struct synthetic *synthetic = begin_with_waits(state);
	struct wait_facts queued = { .kind = WAIT_LOCK,
				     .futex = 8,
				     .holder = { SHOP, SHOP + 7, "shop" } };
	uint64_t seed = 8;

	recording_note_wall_clock(&synthetic->session->recording, SYNTHETIC_ORIGIN,
				  1800000000 * SECOND);
	for (int hour = 0; hour < 3; hour++) {
		run(synthetic, &seed, 1003 * SECOND, 3, 0);
		run(synthetic, &seed, 17 * SECOND, 3, 100);
		run(synthetic, &seed, 2580 * SECOND, 3, 0);
	}
	for (int32_t i = 0; i < 7; i++)
		add_wait(synthetic, SHOP + i, lookup, seconds(5001, 5013), queued);
	add_wait(synthetic, SHOP + 7, fetch_config, seconds(5001, 5013),
		 (struct wait_facts){ .kind = WAIT_SLEEP, .ending = ENDED_BY_TIMER });
	synthetic_seal(synthetic);

	struct session *night = archive_and_load(synthetic->session);
	struct query query = { &night, 1, .range = ALL_TIME, .filter = &synthetic->filter };

	assert_ok(
		source_seek(&night, &(struct source_view){ .ranges = { ALL_TIME } }, source_load));
	assert_true(session_is_summed(night));
	assert_ok(findings_init_complete(&findings, &query));
	assert_int_equal(findings.list.count, 2);

	const struct finding *lock = &findings.list.items[0], *spike = &findings.list.items[1];
	uint64_t hour = spike->range.from / HOUR * 3600;

	assert_string_equal(lock->symbol, "fetch_config");
	assert_during(lock, seconds(5001, 5013), 2 * TENTH);
	assert_string_equal(spike->symbol, "reindex");
	assert_during(spike, seconds(hour + 1003, hour + 1020), 2 * TENTH);
	assert_says(&spike->sentences, "at least 3 spikes");
	assert_says(&spike->sentences, "about every 1h");

	/* The session has only sums of this, so its samples and their surroundings are loaded. */
	query.range = seconds(1005, 1015);
	assert_ok(findings_init_complete(&within, &query));
	assert_int_equal(within.list.items->kind, FINDING_SPIKE);
}

static void waiting_for_work_is_no_finding(void **state)
{
	struct synthetic *synthetic = begin_with_waits(state);
	const struct wait_facts idle[] = {
		{ .kind = WAIT_LOCK, .futex = 8, .is_for_work = true },
		{ .kind = WAIT_POLL },
		{ .kind = WAIT_SLEEP },
		{ .kind = WAIT_PIPE, .resource = "pipe 7" },
		{ .kind = WAIT_NETWORK, .resource = "tcp 10.0.0.9:900", .is_for_work = true },
		{ .kind = WAIT_NETWORK, .resource = "tcp listen 0.0.0.0:80" },
		{ .kind = WAIT_NETWORK, .resource = "tcp 10.0.0.9:51234" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(idle); i++)
		add_wait(synthetic, SHOP + (int32_t)i, serve, seconds(0, 20), idle[i]);
	synthetic->time = 20 * SECOND;
	assert_calm(synthetic, ALL_TIME);
}

static void a_throttled_group_is_told_what_it_ran(void **state)
{
	AUTO(findings_deinit) struct findings findings = {};
	struct synthetic *synthetic = begin_with_waits(state);
	struct wait_facts throttled = QUEUED_WAIT;
	uint64_t seed = 6;

	throttled.resource = QUOTA_RESOURCE;
	for (; synthetic->time < 5 * SECOND; synthetic->time += 8 * PERIOD) {
		run(synthetic, &seed, 2 * PERIOD, 100, 0);
		add_wait(synthetic, SHOP, render,
			 (struct time_range){ synthetic->time, synthetic->time + 8 * PERIOD },
			 throttled);
	}
	assert_says(&find_one(synthetic, &findings, FINDING_QUOTA, "render")->sentences,
		    "4s of waiting");
}

static void set_size(struct synthetic *synthetic, int32_t pid, uint64_t bytes)
{
	assert_ok(session_set_rss(synthetic->session,
				  machine_find_thread(&synthetic->session->machine, pid),
				  SYNTHETIC_ORIGIN + synthetic->time, bytes));
}

static void steady_growth_is_a_finding_and_a_collected_heap_is_none(void **state)
{
	AUTO(findings_deinit) struct findings findings = {};
	struct synthetic *synthetic = begin(state);

	start_program(synthetic, BATCH, "batch");
	for (uint64_t i = 0; i < 60; i++, synthetic->time += SECOND) {
		set_size(synthetic, SHOP, (100 + 2 * i) * MIB);
		set_size(synthetic, BATCH, (100 + 40 * (i % 10)) * MIB);
	}

	const struct finding *finding = find_one(synthetic, &findings, FINDING_MEMORY, "");

	assert_int_equal(finding->pid, SHOP);
	assert_says(&finding->sentences, "was not measured");
}

static void names_stay_text_in_a_command_and_on_a_terminal(void **state)
{
	AUTO(findings_deinit) struct findings findings = {};
	AUTO(text_vector_free) text_vector inputs = {};
	AUTO_BUFFER struct buffer text = {}, json = {};
	struct synthetic *synthetic = begin(state);
	uint64_t seed = 7;

	synthetic_comm(synthetic, SHOP, SHOP, "a\"\033[2J\n", false);
	run(synthetic, &seed, 2 * SECOND, 100, 0);
	find(synthetic, ALL_TIME, &findings);

	struct query query = synthetic_query(synthetic, 0, ALL_TIME);
	struct why_report report = { &findings, &query, &inputs, .most = MAX_FINDINGS };

	assert_ok(text_vector_note(&inputs, "it's $(here).data"));
	assert_ok(report_why(&report, SHEET_TEXT, &text));
	assert_ok(report_why(&report, SHEET_JSON, &json));
	assert_non_null(
		strstr(buffer_text(&text), "\n   ptop -i 'it'\\''s $(here).data' -p 100\n"));
	assert_null(strchr(buffer_text(&text), '\033'));
	assert_non_null(strstr(buffer_text(&json), "\"comm\": \"a\\\"\\u001b[2J"));
	assert_non_null(strstr(buffer_text(&json), "\"unmeasured\": [\"waits"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(the_noise_of_sampling_is_no_finding),
		synthetic_test(hot_code_has_its_function_caller_and_size),
		synthetic_test(a_spike_has_its_time_and_not_the_usual_function),
		synthetic_test(a_spike_that_recurs_has_its_period),
		synthetic_test(
			a_lasting_rise_is_a_change_even_if_only_the_time_after_it_is_asked_about),
		synthetic_test(a_queue_for_a_lock_leads_to_its_holder),
		synthetic_test(two_locks_are_two_findings_that_begin_when_they_do),
		synthetic_test(a_level_that_hovers_about_the_limit_is_no_spike),
		synthetic_test(the_threads_of_a_process_that_has_exited_are_still_one_program),
		synthetic_test(a_pid_that_is_not_there_is_not_measured),
		synthetic_test(a_bad_moment_comes_before_a_steady_stall),
		synthetic_test(a_night_of_sums_gives_its_incidents_their_exact_times),
		synthetic_test(waiting_for_work_is_no_finding),
		synthetic_test(a_throttled_group_is_told_what_it_ran),
		synthetic_test(steady_growth_is_a_finding_and_a_collected_heap_is_none),
		synthetic_test(names_stay_text_in_a_command_and_on_a_terminal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
