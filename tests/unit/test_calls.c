/* From the hits of probes to calls, their figures, and what ran inside the slow ones. */
#include "testing.h"

#include <sys/mman.h>
#include <unistd.h>

#include "collect/open_calls.h"
#include "collect/probes/cost.h"
#include "collect/probes/wording.h"
#include "query/call_times.h"
#include "synthetic.h"

#define PID 100
#define OTHER_THREAD 101
#define FUNCTION slot_address(0)
#define CALLER (FUNCTION + 0x100)
#define STACK 0x7000000

struct world {
	struct synthetic *synthetic;
	struct open_calls calls;
};

static int set_up(void **state)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_BPF_OUTPUT,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_CALLCHAIN };
	struct world *world = calloc(1, sizeof(*world));

	if (!world || synthetic_set_up(state))
		return -1;
	world->synthetic = *state;
	world->calls = (struct open_calls){ .session = world->synthetic->session, .event = 1 };
	*state = world;
	memcpy(&attr.config1, CALL_EVENT, sizeof(CALL_EVENT));
	assert_ok(recording_add_event(&world->synthetic->session->recording, &attr, CALL_EVENT));
	synthetic_process(world->synthetic, PID, "server", 1);
	synthetic_fork(world->synthetic, PID, PID, OTHER_THREAD);
	return 0;
}

static int tear_down(void **state)
{
	AUTO_FREE struct world *world = *state;

	open_calls_deinit(&world->calls);
	return synthetic_tear_down((void **)&world->synthetic);
}

static void hit(struct world *world, int32_t tid, uint64_t time, uint8_t roles, uint64_t sp)
{
	struct probe_hit hit = { .time = SYNTHETIC_ORIGIN + time,
				 .pc = FUNCTION,
				 .sp = sp,
				 .return_address = CALLER,
				 .cookie.roles = roles,
				 .pid = PID,
				 .tid = (uint32_t)tid };

	assert_ok(open_calls_add_hit(&world->calls,
				     machine_find_thread(&world->synthetic->session->machine, tid),
				     &hit));
}

static void call(struct world *world, int32_t tid, uint64_t from, uint64_t to, uint64_t sp)
{
	hit(world, tid, from, PROBE_ENTRY, sp);
	hit(world, tid, to, PROBE_RETURN, sp);
}

static void end_at(struct world *world, uint64_t time)
{
	assert_ok(open_calls_end(&world->calls, SYNTHETIC_ORIGIN + time, false));
	world->synthetic->time = time + SLICE_LENGTH;
	synthetic_seal(world->synthetic);
}

static const struct timed_function *time_calls(struct call_times *times, struct session **session,
					       struct time_range range)
{
	static const struct filter everything;
	struct query query = {
		.sessions = session, .session_count = 1, .range = range, .filter = &everything
	};

	assert_ok(call_times_init(times, &query));
	assert_int_equal(times->functions.count, 1);
	return times->functions.items;
}

static void percentiles_and_buckets_are_exact_before_and_after_a_save(void **state)
{
	struct world *world = *state;

	/* The factor puts the lengths, of 1 to 1000 microseconds, out of order. */
	for (uint64_t i = 0; i < 1000; i++)
		call(world, PID, 2 * i * MILLISECOND,
		     2 * i * MILLISECOND + (i * 337 % 1000 + 1) * MICROSECOND, STACK);
	end_at(world, 2 * SECOND);

	struct session *sessions[] = { world->synthetic->session,
				       save_and_read(world->synthetic->session, ALL_TIME) };
	static const uint64_t counts[] = { 1, 3, 5, 10, 30, 50, 100, 300, 500, 1 };

	for (size_t i = 0; i < ARRAY_SIZE(sessions); i++) {
		AUTO(call_times_deinit) struct call_times times;
		const struct timed_function *function = time_calls(&times, &sessions[i], ALL_TIME);

		assert_int_equal(timed_function_calls(function), 1000);
		assert_int_equal(timed_function_percentile(function, 500), 500 * MICROSECOND);
		assert_int_equal(timed_function_percentile(function, 990), 990 * MICROSECOND);
		assert_int_equal(function->slowest.count, MAX_SLOWEST_CALLS);
		assert_int_equal(function->slowest.items->length, MILLISECOND);
		assert_int_equal(function->buckets.count, ARRAY_SIZE(counts));
		for (size_t bucket = 0; bucket < ARRAY_SIZE(counts); bucket++)
			assert_int_equal(function->buckets.items[bucket].count, counts[bucket]);
	}
}

static void a_call_is_known_by_its_frame_and_may_return_on_another_thread(void **state)
{
	struct world *world = *state;
	AUTO(call_times_deinit) struct call_times times;

	hit(world, PID, 10, PROBE_ENTRY, STACK);
	call(world, PID, 20, 25, STACK - 64);
	hit(world, PID, 30, PROBE_ENTRY | PROBE_IN_LOOP, STACK);
	hit(world, OTHER_THREAD, 110, PROBE_RETURN, STACK);
	/* This call began before the probes were there. */
	hit(world, PID, 120, PROBE_RETURN, STACK + 64);
	end_at(world, SECOND);

	const struct timed_function *function =
		time_calls(&times, &world->synthetic->session, ALL_TIME);

	assert_int_equal(timed_function_calls(function), 2);
	assert_int_equal(function->lengths.items[0], 5);
	assert_int_equal(function->lengths.items[1], 100);
	assert_true(function->slowest.items->shares_threads);
}

static void a_call_that_has_thrown_does_not_take_the_return_of_the_next(void **state)
{
	struct world *world = *state;
	AUTO(call_times_deinit) struct call_times times;

	hit(world, PID, 10, PROBE_ENTRY, STACK);
	call(world, PID, 1000, 1007, STACK);
	end_at(world, SECOND);

	const struct timed_function *function =
		time_calls(&times, &world->synthetic->session, ALL_TIME);

	assert_int_equal(function->untimed, 1);
	assert_int_equal(function->lengths.count, 1);
	assert_int_equal(function->lengths.items[0], 7);
}

static void a_window_that_ends_inside_a_call_has_it_as_unfinished(void **state)
{
	struct world *world = *state;
	AUTO(call_times_deinit) struct call_times early, late;

	call(world, PID, 100 * MILLISECOND, 900 * MILLISECOND, STACK);
	end_at(world, SECOND);

	struct session **session = &world->synthetic->session;
	const struct timed_function *function =
		time_calls(&early, session, (struct time_range){ 0, SECOND / 2 });

	assert_int_equal(function->unfinished, 1);
	assert_int_equal(function->slowest.items->length, 400 * MILLISECOND);
	function = time_calls(&late, session, (struct time_range){ SECOND / 2, SECOND });
	assert_int_equal(function->unfinished, 0);
	assert_int_equal(function->lengths.items[0], 800 * MILLISECOND);
}

/* Stacks are read from the real process, so this test's own stands for the one that is probed. */
static void enter_own_call(struct world *world, const uint64_t *stack)
{
	struct probe_hit hit = { .time = SYNTHETIC_ORIGIN,
				 .pc = FUNCTION,
				 .sp = (uintptr_t)stack,
				 .return_address = CALLER,
				 .cookie.roles = PROBE_ENTRY,
				 .pid = (uint32_t)getpid(),
				 .tid = (uint32_t)getpid() };

	synthetic_process(world->synthetic, getpid(), "own", 1);
	world->synthetic->session->machine.host = &world->synthetic->host;
	assert_ok(open_calls_add_hit(
		&world->calls, machine_find_thread(&world->synthetic->session->machine, getpid()),
		&hit));
}

enum last_event { PROCESS_EXITS, STACK_GOES, NOTHING_HAPPENS };

/* A call is seen running at @seen. Just then comes @last, and after it the end of sampling. */
static bool ends_as_unfinished(uint64_t seen, enum last_event last)
{
	uint64_t *stack = mmap(NULL, sizeof(*stack), PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct call_times times;
	struct world *world = NULL;

	assert_int_equal(set_up((void **)&world), 0);
	*stack = CALLER;
	enter_own_call(world, stack);
	assert_ok(open_calls_review(&world->calls, SYNTHETIC_ORIGIN + seen));
	world->synthetic->time = seen + MILLISECOND;
	if (last == PROCESS_EXITS)
		synthetic_exit(world->synthetic, getpid(), getpid());
	if (last != NOTHING_HAPPENS)
		mprotect(stack, sizeof(*stack), PROT_NONE);
	assert_ok(open_calls_review(&world->calls, SYNTHETIC_ORIGIN + seen + 2 * MILLISECOND));
	end_at(world, seen + 2 * MILLISECOND);

	const struct timed_function *function =
		time_calls(&times, &world->synthetic->session, ALL_TIME);
	bool is_unfinished = function->unfinished;

	assert_int_equal(function->unfinished + function->untimed, 1);
	call_times_deinit(&times);
	munmap(stack, sizeof(*stack));
	assert_int_equal(tear_down((void **)&world), 0);
	return is_unfinished;
}

static void a_short_call_whose_process_goes_may_have_thrown_and_has_no_time(UNUSED void **state)
{
	assert_false(ends_as_unfinished(10 * MILLISECOND, PROCESS_EXITS));
	assert_false(ends_as_unfinished(10 * MILLISECOND, STACK_GOES));
	assert_true(ends_as_unfinished(10 * MILLISECOND, NOTHING_HAPPENS));
	assert_true(ends_as_unfinished(SECOND, PROCESS_EXITS));
	assert_true(ends_as_unfinished(SECOND, STACK_GOES));
}

static uint64_t period_inside(struct synthetic *synthetic, uint64_t threshold, bool is_of_others)
{
	AUTO(profile_deinit) struct profile profile;

	synthetic->filter.slower_than = threshold;
	synthetic->filter.is_of_other_calls = is_of_others;

	struct query query = synthetic_query(synthetic, KEY_BIT(SORT_SYM), ALL_TIME);

	assert_ok(profile_init(&profile, &query));
	return profile.period;
}

/* Both threads are sampled each millisecond, and only the first makes calls. */
static void each_sample_is_in_a_slow_call_or_in_another_or_in_none(void **state)
{
	struct world *world = *state;
	struct synthetic *synthetic = world->synthetic;
	uint64_t seed = 27, now = 0, slow = 0, others = 0;

	while (now < 3000) {
		uint64_t from = now + random_below(&seed, 5),
			 to = from + 1 + random_below(&seed, 40);

		hit(world, PID, from * MILLISECOND, PROBE_ENTRY, STACK);
		call(world, PID, from * MILLISECOND, (from + 1) * MILLISECOND, STACK - 64);
		hit(world, PID, to * MILLISECOND, PROBE_RETURN, STACK);
		*(to - from > 30 ? &slow : &others) += to - from;
		for (; now < to; now++) {
			synthetic->time = now * MILLISECOND + MILLISECOND / 2;
			synthetic_sample(synthetic, PID, PID, 1, &(uint64_t){ FUNCTION }, 1);
			synthetic_sample(synthetic, PID, OTHER_THREAD, 1, &(uint64_t){ FUNCTION },
					 1);
		}
	}
	end_at(world, now * MILLISECOND);
	assert_int_equal(period_inside(synthetic, 30 * MILLISECOND, false), slow);
	assert_int_equal(period_inside(synthetic, 30 * MILLISECOND, true), others);
}

/* Gives how long a process on so many CPUs may pay @percent of its time, up to a minute. */
static uint64_t time_until_guarded(uint64_t percent, uint64_t cpus)
{
	struct probe_use use = { .elapsed = 10 * MILLISECOND,
				 .cpu_time = cpus * 10 * MILLISECOND,
				 .cost = cpus * percent * 100 * MICROSECOND };
	uint64_t time = use.elapsed;
	struct recent_use recent = {};

	for (; time < 60 * SECOND; time += use.elapsed) {
		recent_use_add(&recent, use);
		if (exceeds_budget(&recent, 0.05))
			break;
	}
	return time;
}

static void
the_guard_acts_within_a_tenth_of_a_second_and_never_below_the_budget(UNUSED void **state)
{
	for (uint64_t cpus = 1; cpus <= 64; cpus *= 8) {
		assert_int_equal(time_until_guarded(4, cpus), 60 * SECOND);
		assert_in_range(time_until_guarded(6, cpus), 80 * MILLISECOND, 100 * MILLISECOND);
		assert_int_equal(time_until_guarded(60, cpus), 10 * MILLISECOND);
	}
}

static void a_late_reading_does_not_put_a_process_beyond_its_budget(UNUSED void **state)
{
	for (uint64_t percent = 4; percent <= 6; percent += 2) {
		struct recent_use recent = {};

		for (uint64_t tick = 0; tick < 100; tick++) {
			uint64_t elapsed = (tick % 7 ? 10 : 120 + tick) * MILLISECOND;

			recent_use_add(&recent,
				       (struct probe_use){ .elapsed = elapsed,
							   .cost = elapsed / 100 * percent });

			struct probe_use period = use_in_last_period(&recent);

			assert_int_equal(period.elapsed, BUDGET_PERIOD);
			assert_int_equal(period.cost, percent * MILLISECOND);
			assert_int_equal(exceeds_budget(&recent, 0.05), percent > 5);
		}
	}
}

static void calls_that_come_in_bunches_may_use_the_budget_at_once(UNUSED void **state)
{
	struct recent_use recent = {};

	for (int tick = 0; tick < 1000; tick++) {
		recent_use_add(&recent,
			       (struct probe_use){ .elapsed = MILLISECOND,
						   .cost = tick % 110 ? 0 : 4 * MILLISECOND });
		assert_false(exceeds_budget(&recent, 0.05));
	}
}

static void a_removal_tells_of_the_hits_and_whose_they_were(UNUSED void **state)
{
	struct probing probing = {
		.request.budget = 0.05,
		.status = { .payer = 7,
			    .paid = { .elapsed = SECOND / 100, .cost = SECOND / 400, .hits = 200 } }
	};

	assert_non_null(
		strstr(describe_removal(&probing).text,
		       "hit 20,000 times a second, mostly by other calls that return to the "
		       "same place, and took 25% of the time of process 7"));
	probing.status.paid.calls = 100;
	assert_non_null(
		strstr(describe_removal(&probing).text, "hit 20,000 times a second and took 25%"));
}

static void a_process_pays_at_most_all_its_time(UNUSED void **state)
{
	struct probe_use use = { .elapsed = SECOND / 10, .cost = SECOND / 8, .hits = 1 };
	struct probing probing = { .status = { .payer = 7, .paid = use } };
	struct recent_use recent = {};

	recent_use_add(&recent, use);
	assert_true(exceeds_budget(&recent, 0.99));
	assert_false(exceeds_budget(&recent, 1));
	assert_non_null(strstr(describe_removal(&probing).text, "took 100% of"));
}

static void the_cost_of_a_call_goes_by_its_entry(UNUSED void **state)
{
	struct probing probing = { .status.costs = { .emulated = 1000, .stepped = 4000 } };

	assert_non_null(strstr(describe_launch(&probing).text, "about 5.00us a call"));
	probing.has_stepped_entry = true;
	assert_non_null(strstr(describe_launch(&probing).text, "about 8.00us a call"));
}

static void a_latency_has_three_digits(UNUSED void **state)
{
	assert_string_equal(format_latency(999).text, "999ns");
	assert_string_equal(format_latency(1234).text, "1.23us");
	assert_string_equal(format_latency(999600).text, "1.00ms");
	assert_string_equal(format_latency(20540 * MICROSECOND).text, "20.5ms");
}

#define world_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		world_test(percentiles_and_buckets_are_exact_before_and_after_a_save),
		world_test(a_call_is_known_by_its_frame_and_may_return_on_another_thread),
		world_test(a_call_that_has_thrown_does_not_take_the_return_of_the_next),
		world_test(a_window_that_ends_inside_a_call_has_it_as_unfinished),
		cmocka_unit_test(a_short_call_whose_process_goes_may_have_thrown_and_has_no_time),
		world_test(each_sample_is_in_a_slow_call_or_in_another_or_in_none),
		cmocka_unit_test(
			the_guard_acts_within_a_tenth_of_a_second_and_never_below_the_budget),
		cmocka_unit_test(a_late_reading_does_not_put_a_process_beyond_its_budget),
		cmocka_unit_test(calls_that_come_in_bunches_may_use_the_budget_at_once),
		cmocka_unit_test(a_removal_tells_of_the_hits_and_whose_they_were),
		cmocka_unit_test(a_process_pays_at_most_all_its_time),
		cmocka_unit_test(the_cost_of_a_call_goes_by_its_entry),
		cmocka_unit_test(a_latency_has_three_digits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
