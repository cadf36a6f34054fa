/* Events that are added to a live session on a fake kernel. */
#include "live_rig.h"

#include "collect/stack_copies.h"
#include "query/usage.h"
#include "synthetic.h"

#define CHILD (PID + 10)

static uint32_t add(struct rig *rig, const char *name)
{
	AUTO_VECTOR u32_vector events = {};

	assert_ok(live_add_events(rig->session, name, &events));
	assert_int_equal(events.count, 1);
	return events.items[0];
}

static void refuse(struct rig *rig, const char *list, const char *reason)
{
	AUTO_VECTOR u32_vector events = {};
	size_t open = rig->kernel->open_count, known = rig->session->recording.events.count;
	struct error *error = live_add_events(rig->session, list, &events);

	assert_non_null(error);
	if (!strstr(error->message, reason))
		fail_msg("%s", error->message);
	error_free(error);
	assert_int_equal(rig->session->recording.events.count, known);
	/* A ring for each of the two CPUs may stay, for the next event. */
	assert_in_range(rig->kernel->open_count, open, open + 2);
}

/* Gives the number of events that took it. */
static unsigned write_sample(struct rig *rig, int32_t pid, int32_t tid)
{
	rig->kernel->now += MILLISECOND;

	struct fake_sample sample = sample_now(rig, tid);

	sample.pid = pid;
	return fake_write_sample(rig->kernel, 0, &sample);
}

static uint64_t samples_of(const struct rig *rig, uint32_t event)
{
	struct query query = { .sessions = &rig->session,
			       .session_count = 1,
			       .event.event = &rig->session->recording.events.items[event],
			       .range = ALL_TIME,
			       .filter = &(struct filter){} };
	struct usage usage;

	assert_ok(query_usage(&query, &usage));
	return usage.samples;
}

static void start_without_bpf(struct rig *rig)
{
	rig->kernel->has_bpf = false;
	start(rig, (struct live_options){ .budget = DEFAULT_HISTORY_BYTES });
}

static void an_event_counts_while_it_is_on(void **state)
{
	struct rig *rig = *state;

	start_without_bpf(rig);
	write_sample(rig, PID, PID);

	uint32_t event = add(rig, "major-faults");

	assert_int_equal(add(rig, "major-faults"), event);
	assert_int_equal(add(rig, "cpu-clock"), 0);
	assert_int_equal(write_sample(rig, PID, PID), 2);
	assert_ok(live_switch_event(rig->session, event, false));
	assert_int_equal(write_sample(rig, PID, PID), 1);
	assert_ok(live_switch_event(rig->session, event, true));
	assert_int_equal(write_sample(rig, PID, PID), 2);
	run_until(rig, 300);
	assert_int_equal(samples_of(rig, 0), 4);
	assert_int_equal(samples_of(rig, event), 2);
}

static uint64_t milliseconds_on(struct session *const *sessions, size_t count, uint32_t event,
				uint64_t from, uint64_t to)
{
	struct query query = { .sessions = sessions,
			       .session_count = count,
			       .event.event = &sessions[0]->recording.events.items[event],
			       .range = { from * MILLISECOND, to * MILLISECOND },
			       .filter = &(struct filter){} };
	struct usage usage;

	assert_ok(query_usage(&query, &usage));
	return usage.duration / MILLISECOND;
}

static void assert_times_on(struct session *const *sessions, size_t count, uint32_t event)
{
	assert_int_equal(milliseconds_on(sessions, count, 0, 0, 2000), 2000);
	assert_int_equal(milliseconds_on(sessions, count, event, 0, 2000), 300 + 520);
	assert_int_equal(milliseconds_on(sessions, count, event, 400, 1100), 150 + 70);
	assert_int_equal(milliseconds_on(sessions, count, event, 0, 200), 0);
	assert_int_equal(milliseconds_on(sessions, count, event, 600, 1000), 0);
}

static void rates_are_of_the_time_in_which_an_event_was_on(void **state)
{
	struct rig *rig = *state;

	start_without_bpf(rig);
	run_until(rig, 250);

	uint32_t event = add(rig, "major-faults");

	write_sample(rig, PID, PID);
	run_until(rig, 550);
	assert_ok(live_switch_event(rig->session, event, false));
	run_until(rig, 1030);
	assert_ok(live_switch_event(rig->session, event, true));
	write_sample(rig, PID, PID);
	run_until(rig, 1550);
	assert_ok(live_switch_event(rig->session, event, false));
	run_until(rig, 2100);
	assert_times_on(&rig->session, 1, event);

	struct session *whole = save_and_read(rig->session, ALL_TIME);

	assert_times_on(&whole, 1, event);

	struct session *parts[] = {
		save_and_read(rig->session, (struct time_range){ 0, 1200 * MILLISECOND }),
		save_and_read(rig->session, (struct time_range){ 500 * MILLISECOND, 2 * SECOND })
	};

	assert_ok(sessions_line_up(parts, ARRAY_SIZE(parts)));
	assert_times_on(parts, ARRAY_SIZE(parts), event);
}

static void a_list_that_fails_adds_nothing(void **state)
{
	struct rig *rig = *state;

	start_without_bpf(rig);
	refuse(rig, "major-faults,page-fautls", "page-faults");
	refuse(rig, "major-faults,cycles", "cycles");
	assert_int_equal(write_sample(rig, PID, PID), 1);
	assert_int_equal(add(rig, "minor-faults"), 1);
	write_sample(rig, PID, PID);
	run_until(rig, 300);
	assert_int_equal(samples_of(rig, 1), 1);
}

static void a_child_whose_fork_is_still_in_a_ring_gets_the_event(void **state)
{
	struct rig *rig = *state;

	assert_ok(vector_push(&rig->config.pids, PID));
	rig->config.stacks = STACKS_FRAME_POINTER;
	start_without_bpf(rig);
	fake_thread(rig->kernel, CHILD, CHILD);
	fake_thread(rig->kernel, CHILD + 1, CHILD + 1);
	assert_true(fake_write_record(rig->kernel, 0,
				      &(struct record){ .type = PERF_RECORD_FORK,
							.pid = CHILD,
							.tid = CHILD,
							.parent = { PID, PID },
							.time = rig->kernel->now }));
	rig->kernel->now = at(20);

	uint32_t event = add(rig, "major-faults");

	assert_int_equal(write_sample(rig, CHILD, CHILD), 2);
	assert_int_equal(write_sample(rig, CHILD + 1, CHILD + 1), 1);
	run_until(rig, 300);
	assert_int_equal(samples_of(rig, event), 1);
}

static void the_siblings_of_a_chosen_thread_stay_out(void **state)
{
	struct rig *rig = *state;
	int32_t tid = PID + 1;

	fake_thread(rig->kernel, PID, tid);
	rig->config.tids = (i32_vector){ .items = &tid, .count = 1 };
	start_without_bpf(rig);

	uint32_t event = add(rig, "major-faults");

	write_sample(rig, PID, PID);
	write_sample(rig, PID, tid);
	run_until(rig, 300);
	assert_int_equal(samples_of(rig, event), 1);
}

static void a_second_sampler_takes_none_of_its_samples_away(void **state)
{
	struct rig *rig = *state;

	start_without_bpf(rig);
	assert_ok(stack_copies_pin(live_collectors(rig->session), PID));

	uint32_t event = add(rig, "major-faults");

	for (int i = 0; i < 5; i++)
		assert_int_equal(write_sample(rig, PID, PID), 3);
	run_until(rig, 300);
	assert_int_equal(samples_of(rig, 0), 5);
	assert_int_equal(samples_of(rig, event), 5);
}

static void a_cpu_that_comes_back_has_the_event(void **state)
{
	struct rig *rig = *state;

	start_without_bpf(rig);
	fake_hotplug(rig->kernel, 0, false);
	run_until(rig, 1000);
	add(rig, "major-faults");
	fake_hotplug(rig->kernel, 0, true);
	run_until(rig, 2000);
	assert_int_equal(write_sample(rig, PID, PID), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(an_event_counts_while_it_is_on),
		rig_test(rates_are_of_the_time_in_which_an_event_was_on),
		rig_test(a_list_that_fails_adds_nothing),
		rig_test(a_child_whose_fork_is_still_in_a_ring_gets_the_event),
		rig_test(the_siblings_of_a_chosen_thread_stay_out),
		rig_test(a_second_sampler_takes_none_of_its_samples_away),
		rig_test(a_cpu_that_comes_back_has_the_event),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
