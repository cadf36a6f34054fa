/* CPU use, and what is built on it: spikes, differences, counters and triggers. */
#include "testing.h"

#include "monitor/trigger.h"
#include "query/counters.h"
#include "query/diff.h"
#include "query/timeline.h"
#include "synthetic.h"

#define PID 10
#define assert_near(value, expected) assert_float_equal(value, expected, 1e-4)

/* Libraries 0 and 1 use these percentages of a CPU. */
static void run(struct synthetic *synthetic, uint64_t duration, unsigned first, unsigned second)
{
	if (!synthetic->time)
		synthetic_process(synthetic, PID, "server", 2);
	for (uint64_t end = synthetic->time + duration; synthetic->time < end;
	     synthetic->time += SLICE_LENGTH)
		for (unsigned i = 0; i < first + second; i++)
			synthetic_sample(synthetic, PID, PID, MILLISECOND,
					 &(uint64_t){ slot_address(i >= first) }, 1);
	synthetic_seal(synthetic);
}

static void assert_spikes(struct synthetic *synthetic, const char *expected)
{
	struct query query = synthetic_query(synthetic, 0, ALL_TIME);
	AUTO(timeline_deinit) struct timeline timeline = {};
	AUTO_VECTOR spike_vector spikes = {};
	AUTO_BUFFER struct buffer text = {};

	assert_ok(timeline_update(&timeline, &query));
	assert_ok(timeline_find_spikes(&timeline, 0, &spikes));
	vector_for_each(spike, &spikes)
		buffer_printf(&text, "[%.1f %.1f]", to_seconds(spike->from), to_seconds(spike->to));
	assert_string_equal(buffer_text(&text), expected);
}

static void spikes_stand_out_from_noise(void **state)
{
	uint64_t seed = 1;

	assert_spikes(*state, "");
	for (int i = 0; i < 100; i++)
		run(*state, SLICE_LENGTH, 38 + random_below(&seed, 5), 0);
	assert_spikes(*state, "");
	run(*state, SECOND / 2, 40, 100);
	run(*state, SLICE_LENGTH, 40, 0);
	run(*state, SECOND / 2, 40, 100);
	run(*state, 3 * SECOND, 40, 0);
	run(*state, SLICE_LENGTH, 40, 50);
	assert_spikes(*state, "[10.0 11.1][14.1 14.2]");
}

static void a_spike_may_fill_most_of_the_time(void **state)
{
	run(*state, SECOND, 5, 0);
	run(*state, 3 * SECOND, 100, 0);
	run(*state, SECOND, 5, 0);
	assert_spikes(*state, "[1.0 4.0]");
}

static void a_diff_ranks_by_growth_in_cpus(void **state)
{
	struct query query =
		synthetic_query(*state, KEY_BIT(SORT_DSO), (struct time_range){ 0, 2 * SECOND });
	AUTO(profile_deinit) struct profile before;
	AUTO(profile_deinit) struct profile after;
	AUTO(diff_deinit) struct diff diff;

	run(*state, 2 * SECOND, 50, 0);
	run(*state, SECOND, 50, 150);
	assert_ok(profile_init(&before, &query));
	query.range = (struct time_range){ 2 * SECOND, 3 * SECOND };
	assert_ok(profile_init(&after, &query));
	assert_ok(diff_init(&diff, &before, &after, RANK_BY_GROWTH));
	assert_true(diff.has_cpus);
	assert_int_equal(diff.changes.count, 2);

	const struct change *grown = diff.changes.items, *steady = grown + 1;

	assert_string_equal(row_label(&after, grown->after)->dso->text, "lib1.so");
	assert_null(grown->before);
	assert_near(grown->cpus_after, 1.5);
	assert_near(grown->share_after, 75);
	assert_near(steady->cpus_before, 0.5);
	assert_near(steady->cpus_after, 0.5);
	assert_near(steady->share_before, 100);
	assert_near(steady->share_after, 25);
}

static void add_counter(struct session *session, enum counter_role role, uint32_t type,
			uint64_t config)
{
	assert_ok(recording_add_counter(
		&session->recording,
		(struct counter){ (char[]){ "counter" }, role, type, config, 0 }));
}

/* For the first second. */
static void add_reading(struct session *session, const struct counter_value *cells)
{
	assert_ok(history_add_reading(
		&session->history,
		(struct time_range){ SYNTHETIC_ORIGIN, SYNTHETIC_ORIGIN + SECOND }, cells,
		session_counter_cells(session)));
}

static void multiplexed_counters_are_scaled_and_marked(void **state)
{
	struct session *session = ((struct synthetic *)*state)->session;
	AUTO(counter_totals_deinit) struct counter_totals totals;
	const struct counter_value cells[][SYNTHETIC_CPUS] = {
		{ { 100, 1000, 250 }, { 600, 1000, 1000 } },
		{ { 500, 1000, 500 }, { 1000, 1000, 1000 } },
		{ { 0, 1000, 0 } },
		{ { 7, 1000, 500 } },
	};

	add_counter(session, COUNTER_DEFAULT, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
	add_counter(session, COUNTER_DEFAULT, PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS);
	add_counter(session, COUNTER_NAMED, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES);
	add_counter(session, COUNTER_DEFAULT, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
	add_reading(session, (const struct counter_value *)cells);
	run(*state, SECOND, 1, 0);
	assert_ok(counter_totals_init(&totals, session, ALL_TIME));
	assert_int_equal(totals.duration, SECOND);
	assert_near(counter_figure(&totals, 0, 0).value, 400);
	assert_near(counter_figure(&totals, 0, ALL_CPUS).value, 1000);
	assert_near(counter_ipc(&totals, ALL_CPUS), 2);
	assert_string_equal(counter_text(&totals, 0, 0).remark.text,
			    "scaled: multiplexed, ran 25%");
	assert_string_equal(counter_text(&totals, 0, 1).remark.text, "");
	assert_string_equal(counter_text(&totals, 2, 0).remark.text, "not counted");
	assert_near(counter_figure(&totals, 3, 0).value, 7);
	assert_false(counter_saw_cpu(&totals, 2));

	/* A task that ran on one CPU and then on another was counted all the time. */
	session->recording.counts_tasks = true;
	totals.cells[1].running = 750;
	assert_near(counter_figure(&totals, 0, ALL_CPUS).value, 700);
	totals.cells[1].running = 250;
	assert_near(counter_figure(&totals, 0, ALL_CPUS).value, 1400);
}

static void cycles_take_their_time_from_a_counter_or_the_frequency(void **state)
{
	struct synthetic *synthetic = *state;
	struct event *event = synthetic->session->recording.events.items;
	struct query query = synthetic_query(synthetic, 0, ALL_TIME);
	const struct counter_value busy[SYNTHETIC_CPUS] = { { .value = SECOND },
							    { .value = SECOND / 4 } };
	struct usage usage;

	event->unit = UNIT_CYCLES;
	add_counter(synthetic->session, COUNTER_BUSY, 0, 0);
	add_reading(synthetic->session, busy);
	run(synthetic, 5 * SECOND, 30, 0);

	query.range.to = SECOND;
	assert_ok(query_usage(&query, &usage));
	assert_near(usage.busy, 1.25);
	assert_false(usage.is_estimate);

	query.range = (struct time_range){ 4 * SECOND, 5 * SECOND };
	assert_ok(query_usage(&query, &usage));
	assert_near(usage.busy, 0.3);
	assert_true(usage.is_estimate);

	event->unit = UNIT_OCCURRENCES;
	assert_ok(query_usage(&query, &usage));
	assert_false(usage_is_known(&usage));
}

static void missing_samples_are_made_good_and_marked(void **state)
{
	struct synthetic *synthetic = *state;
	struct query query = synthetic_query(synthetic, 0, ALL_TIME);
	struct usage usage;

	assert_ok(session_add_losses(synthetic->session, SYNTHETIC_ORIGIN,
				     &(struct losses){ .skipped = 200, .overwritten = 100 }));
	run(synthetic, SECOND, 60, 0);
	assert_ok(query_usage(&query, &usage));
	assert_near(usage.busy, 0.9);
	assert_true(usage.is_estimate);
}

static void no_more_is_made_good_than_the_tasks_have_run(void **state)
{
	struct synthetic *synthetic = *state;
	struct query query = synthetic_query(synthetic, 0, (struct time_range){ 0, SECOND });
	const struct counter_value ran[SYNTHETIC_CPUS] = { { 7 * SECOND / 10, SECOND, SECOND } };
	struct usage usage;

	synthetic->session->recording.counts_tasks = true;
	add_counter(synthetic->session, COUNTER_DEFAULT, PERF_TYPE_SOFTWARE,
		    PERF_COUNT_SW_TASK_CLOCK);
	add_reading(synthetic->session, ran);
	assert_ok(session_add_losses(synthetic->session, SYNTHETIC_ORIGIN,
				     &(struct losses){ .lost = 5000 }));
	run(synthetic, SECOND, 60, 0);
	assert_ok(query_usage(&query, &usage));
	assert_near(usage.busy, 0.7);
}

static void the_timeline_forgets_what_is_evicted_behind_a_pin(void **state)
{
	struct synthetic *synthetic = *state;
	struct query query = synthetic_query(synthetic, 0, ALL_TIME);
	AUTO(timeline_deinit) struct timeline timeline = {};
	slice_vector pinned = {};

	run(synthetic, 5 * SECOND, 50, 0);
	assert_ok(timeline_update(&timeline, &query));
	assert_ok(history_pin(&synthetic->session->history, (struct time_range){ 0, SECOND },
			      &pinned));
	session_trim(synthetic->session, 1);
	assert_ok(timeline_update(&timeline, &query));
	history_unpin(&synthetic->session->history, &pinned);
	assert_int_equal(timeline.points.count, 20);
	assert_int_equal(timeline_sum(&timeline, (struct time_range){ SECOND, 4 * SECOND }), 0);
	assert_int_equal(timeline_sum(&timeline, ALL_TIME), SECOND);
}

/* A character is a slice: # is busy. In @expected, ! is where the trigger fires. */
static void assert_firing(const char *condition, const char *load, const char *expected)
{
	struct trigger trigger;
	char fired[64] = "";

	assert_ok(trigger_parse(&trigger, condition));
	for (size_t i = 0; load[i]; i++)
		fired[i] = trigger_observe(&trigger, load[i] == '#' ? 90 : 10, SLICE_LENGTH) ? '!'
											     : '.';
	assert_string_equal(fired, expected);
}

static void a_trigger_fires_once_for_each_episode(void **state)
{
	struct trigger trigger;

	(void)state;
	assert_firing("cpu>80", "_###__##_____#", ".!...........!");
	assert_firing("cpu>80:0.3", "##_####_____###", ".....!........!");
	assert_firing("cpu<20", "##__#####_", "..!......!");
	assert_firing("cpu>90", "###", "...");
	assert_fails(trigger_parse(&trigger, "memory>1"), "not a trigger");
}

static void a_trigger_judges_tasks_by_one_cpu_and_a_machine_by_all(void **state)
{
	struct synthetic *synthetic = *state;
	struct trigger trigger;
	bool fires;

	synthetic->session->recording.cpus_watched = SYNTHETIC_CPUS;
	run(synthetic, SECOND, 100, 0);
	for (int is_of_one_cpu = 0; is_of_one_cpu < 2; is_of_one_cpu++) {
		assert_ok(trigger_parse(&trigger, "cpu>80"));
		trigger.is_of_one_cpu = is_of_one_cpu;
		assert_ok(trigger_check(&trigger, &synthetic->session, &fires));
		assert_int_equal(fires, is_of_one_cpu);
	}
}

static void time_on_other_cpus_is_no_multiplexing(void **state)
{
	struct counter counters[] = { { "cycles", .type = PERF_TYPE_HARDWARE },
				      { "task-clock", .type = PERF_TYPE_SOFTWARE } };
	struct recording recording = { .counters = { counters, 2, 2 },
				       .counts_tasks = true,
				       .cpus_available = 2 };
	/* The task ran for 100, of which 40 on CPU 0, the only one that is watched. */
	struct counter_value cells[] = { { 7000, 100, 40 }, {}, { 40, 100, 40 }, {} };
	struct counter_totals totals = { &recording, .cells = cells };

	(void)state;
	assert_near(counter_figure(&totals, 0, ALL_CPUS).value, 7000);
	cells[0].running = 20;
	assert_near(counter_figure(&totals, 0, ALL_CPUS).value, 14000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(spikes_stand_out_from_noise),
		synthetic_test(a_spike_may_fill_most_of_the_time),
		synthetic_test(a_diff_ranks_by_growth_in_cpus),
		synthetic_test(multiplexed_counters_are_scaled_and_marked),
		synthetic_test(cycles_take_their_time_from_a_counter_or_the_frequency),
		synthetic_test(missing_samples_are_made_good_and_marked),
		synthetic_test(no_more_is_made_good_than_the_tasks_have_run),
		synthetic_test(the_timeline_forgets_what_is_evicted_behind_a_pin),
		cmocka_unit_test(a_trigger_fires_once_for_each_episode),
		synthetic_test(a_trigger_judges_tasks_by_one_cpu_and_a_machine_by_all),
		cmocka_unit_test(time_on_other_cpus_is_no_multiplexing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
