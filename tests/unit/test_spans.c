/* Spans through windows, evictions, saves and timelines, against a plain account of each tick. */
#include "testing.h"

#include "query/memory.h"
#include "query/profile.h"
#include "session/axis.h"
#include "session/process_items.h"
#include "session/wait_site.h"
#include "synthetic.h"

#define PID 100
#define THREADS 4
#define TICK MILLISECOND
#define TICKS 8000
#define TICKS_PER_SLICE (SLICE_LENGTH / TICK)

struct sleeper {
	bool waits[TICKS];
	uint64_t from, to, found_at; /* of its present wait, in ticks */
	struct open_span *open;
};

struct world {
	struct synthetic *synthetic;
	uint64_t seed, now; /* in ticks */
	struct sleeper sleepers[THREADS];
};

static uint64_t clock_of(uint64_t tick)
{
	return SYNTHETIC_ORIGIN + tick * TICK;
}

static struct history *history_of(const struct world *world)
{
	return &world->synthetic->session->history;
}

static int set_up(void **state)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CONTEXT_SWITCHES,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_CALLCHAIN };
	struct world *world = calloc(1, sizeof(*world));

	if (!world || synthetic_set_up(state))
		return -1;
	*world = (struct world){ .synthetic = *state, .seed = 23 };
	*state = world;
	assert_ok(recording_add_event(&world->synthetic->session->recording, &attr, WAIT_EVENT));
	history_note_waits(history_of(world), SYNTHETIC_ORIGIN);
	synthetic_process(world->synthetic, PID, "server", 1);
	for (int32_t i = 1; i < THREADS; i++)
		synthetic_fork(world->synthetic, PID, PID, PID + i);
	return 0;
}

static int tear_down(void **state)
{
	AUTO_FREE struct world *world = *state;

	return synthetic_tear_down((void **)&world->synthetic);
}

static struct span span_with_facts(struct world *world, int32_t tid, uint64_t from, uint64_t to,
				   struct wait_facts facts)
{
	struct session *session = world->synthetic->session;
	struct record record = { .type = PERF_RECORD_SAMPLE,
				 .misc = PERF_RECORD_MISC_USER,
				 .pid = PID,
				 .tid = tid,
				 .time = clock_of(world->now),
				 .layout = &world->synthetic->layout,
				 .sample.ip = slot_address(0) };
	struct span span = { .from = clock_of(from), .to = clock_of(to) };

	assert_ok(wait_site_of(session, &record, machine_find_thread(&session->machine, tid), 1,
			       &facts, &span.site));
	return span;
}

static struct span span_of(struct world *world, int32_t tid, uint64_t from, uint64_t to)
{
	return span_with_facts(world, tid, from, to,
			       (struct wait_facts){ .state = STATE_SLEEPING });
}

/* Some waits are found only long after they began, and some only when they end. */
static void advance(struct world *world, struct sleeper *sleeper, int32_t tid)
{
	struct history *history = history_of(world);

	if (world->now >= sleeper->to && sleeper->to) {
		struct span span = span_of(world, tid, sleeper->from, sleeper->to);

		assert_ok(sleeper->open ? history_close_span(history, TAKE(sleeper->open), &span)
					: history_add_span(history, &span));
		span_site_release(history, span.site);
	}
	if (world->now >= sleeper->to) {
		sleeper->from = world->now + 1 + random_below(&world->seed, 50);
		sleeper->to = sleeper->from + 1 +
			      random_below(&world->seed, random_below(&world->seed, 4) ? 60 : 2500);
		sleeper->found_at = sleeper->from + random_below(&world->seed, 700);
		for (uint64_t tick = sleeper->from; tick < MIN(sleeper->to, TICKS); tick++)
			sleeper->waits[tick] = true;
	}
	if (!sleeper->open && world->now >= sleeper->from &&
	    (world->now >= sleeper->found_at || world->now == TICKS - 1)) {
		struct span span = span_of(world, tid, sleeper->from, 0);

		assert_ok(history_open_span(history, &span, &sleeper->open));
		span_site_release(history, span.site);
	}
}

static void run_until(struct world *world, uint64_t end)
{
	for (; world->now < end; world->now++) {
		for (int32_t i = 0; i < THREADS; i++)
			advance(world, &world->sleepers[i], PID + i);
		world->synthetic->time = (world->now + 1) * TICK;
		synthetic_seal(world->synthetic);
	}
}

static uint64_t truth_in(const struct world *world, uint64_t from, uint64_t to)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < THREADS; i++)
		for (uint64_t tick = from; tick < to; tick++)
			sum += world->sleepers[i].waits[tick] * TICK;
	return sum;
}

static struct query query_of(struct session *const *sessions, size_t count, struct time_range range)
{
	static const struct filter everything;

	return (struct query){ .sessions = sessions,
			       .session_count = count,
			       .event.event = &sessions[0]->recording.events.items[1],
			       .range = range,
			       .filter = &everything,
			       .keys = KEY_BIT(SORT_SYM) };
}

static uint64_t waited_in(struct session *const *sessions, size_t count, uint64_t from, uint64_t to)
{
	struct query query =
		query_of(sessions, count, (struct time_range){ from * TICK, to * TICK });
	AUTO(profile_deinit) struct profile profile;

	assert_ok(profile_init(&profile, &query));
	return profile.period;
}

static void assert_any_window(struct world *world, struct session *const *sessions, size_t count)
{
	for (int round = 0; round < 50; round++) {
		uint64_t from = random_below(&world->seed, TICKS),
			 to = from + 1 + random_below(&world->seed, TICKS - from);

		assert_int_equal(waited_in(sessions, count, from, to), truth_in(world, from, to));
	}
}

static void any_window_has_its_own_part_before_and_after_a_save(void **state)
{
	struct world *world = *state;

	run_until(world, TICKS);

	struct session *copy = save_and_read(world->synthetic->session, ALL_TIME);

	assert_any_window(world, &world->synthetic->session, 1);
	assert_any_window(world, &copy, 1);
}

static void two_saves_that_overlap_count_each_moment_once(void **state)
{
	struct world *world = *state;
	struct session *session = world->synthetic->session, *copies[2];

	session->recording.wall_reference = session->recording.clock_reference = SYNTHETIC_ORIGIN;
	run_until(world, TICKS);
	copies[0] = save_and_read(session, (struct time_range){ 0, 5 * SECOND });
	copies[1] = save_and_read(session, (struct time_range){ 3 * SECOND, UINT64_MAX });
	assert_ok(sessions_line_up(copies, 2));
	assert_any_window(world, copies, 2);
}

static struct error *add_period(void *sum, const struct entry *entry)
{
	*(uint64_t *)sum += entry->period;
	return NULL;
}

static void a_reader_that_follows_sees_each_moment_once_however_late_it_is_known(void **state)
{
	struct world *world = *state;
	AUTO(timeline_deinit) struct timeline timeline = {};
	uint64_t sum = 0;

	while (world->now < TICKS) {
		struct time_range news = { world->now * TICK, UINT64_MAX };
		uint64_t length = (1 + random_below(&world->seed, 5)) * TICKS_PER_SLICE;
		AUTO(selection_deinit) struct selection selection = {};

		run_until(world, MIN(world->now + length, TICKS));
		assert_ok(selection_init(&selection, history_of(world), news,
					 SELECT_WAITS | SELECT_CONTINUED));
		assert_ok(selection_visit_all_spans(&selection, add_period, &sum));

		struct query query = query_of(&world->synthetic->session, 1, ALL_TIME);

		assert_ok(timeline_update(&timeline, &query));
	}
	assert_int_equal(sum, truth_in(world, 0, TICKS));
	for (uint64_t tick = 0; tick < TICKS; tick += TICKS_PER_SLICE)
		assert_int_equal(
			timeline_sum(&timeline, (struct time_range){ tick * TICK,
								     tick * TICK + SLICE_LENGTH }),
			truth_in(world, tick, tick + TICKS_PER_SLICE));
}

static void a_pinned_window_keeps_the_waits_that_end_in_evicted_slices(void **state)
{
	struct world *world = *state;
	struct session *session = world->synthetic->session;
	slice_vector pinned = {};

	run_until(world, TICKS);
	assert_ok(history_pin(&session->history, (struct time_range){ 2 * SECOND, 3 * SECOND },
			      &pinned));
	history_evict(&session->history, clock_of(7000), NULL, NULL);
	assert_true(session->history.spans_of_evicted.count);

	struct session *copy = save_and_read(session, ALL_TIME);

	assert_int_equal(waited_in(&session, 1, 2000, 3000), truth_in(world, 2000, 3000));
	assert_int_equal(waited_in(&session, 1, 0, TICKS),
			 truth_in(world, 2000, 3000) + truth_in(world, 7000, TICKS));
	assert_int_equal(waited_in(&copy, 1, 0, TICKS), waited_in(&session, 1, 0, TICKS));
	history_unpin(&session->history, &pinned);
	history_evict(&session->history, clock_of(7000), NULL, NULL);
	assert_int_equal(session->history.spans_of_evicted.count, 0);
	assert_int_equal(waited_in(&session, 1, 0, TICKS), truth_in(world, 7000, TICKS));
}

static void a_wait_kept_by_chance_has_its_weight_and_its_own_length(void **state)
{
	struct world *world = *state;
	struct span span = span_of(world, PID, 10, 11);

	span.value = 40 * TICK;
	assert_ok(history_add_span(history_of(world), &span));
	span_site_release(history_of(world), span.site);
	world->synthetic->time = SLICE_LENGTH;
	synthetic_seal(world->synthetic);

	struct session *sessions[] = { world->synthetic->session,
				       save_and_read(world->synthetic->session, ALL_TIME) };

	for (size_t i = 0; i < ARRAY_SIZE(sessions); i++) {
		struct query query = query_of(&sessions[i], 1, ALL_TIME);
		AUTO(profile_deinit) struct profile profile;

		assert_ok(profile_init(&profile, &query));
		assert_int_equal(profile.period, 40 * TICK);
		assert_int_equal(wait_tally_of(&profile.waits, 0).longest, TICK);
	}
}

static struct leading_text resource_after_wait(struct world *world, const char *resource,
					       uint64_t ticks)
{
	struct session *session = world->synthetic->session;
	struct wait_facts facts = { .state = STATE_SLEEPING, .resource = resource };
	struct span span = span_with_facts(world, PID, world->now, world->now + ticks, facts);
	struct query query = query_of(&session, 1, ALL_TIME);
	AUTO(profile_deinit) struct profile profile;

	assert_ok(history_add_span(history_of(world), &span));
	span_site_release(history_of(world), span.site);
	world->now += TICKS_PER_SLICE;
	world->synthetic->time = world->now * TICK;
	synthetic_seal(world->synthetic);
	assert_ok(profile_init(&profile, &query));
	assert_int_equal(profile.rows.count, 1);
	return wait_tally_of(&profile.waits, 0).resource;
}

static void a_resource_stands_for_a_row_only_with_most_of_its_time(void **state)
{
	assert_true(leading_text_has_most(resource_after_wait(*state, "steal", 2)));

	struct leading_text leader = resource_after_wait(*state, "", 20);

	assert_false(leading_text_has_most(leader));
	assert_false(leading_text_is_usual(leader));
	leader = resource_after_wait(*state, "pipe 7", 21);
	assert_false(leading_text_has_most(leader));
	assert_true(leading_text_is_usual(leader));
	leader = resource_after_wait(*state, "pipe 7", 2);
	assert_true(leading_text_has_most(leader));
	assert_int_equal(leader.period, 23 * TICK);
	assert_int_equal(leader.others, 1);
}

static struct memory_use memory_in(struct session *session, struct time_range range)
{
	AUTO(table_deinit) struct table processes = NO_MEMORY_USES;
	struct query query = query_of(&session, 1, range);

	assert_ok(memory_by_process(&processes, &query));
	return memory_of_all(&processes);
}

static void memory_that_was_measured_long_ago_outlives_eviction_and_is_saved(void **state)
{
	struct synthetic *synthetic = ((struct world *)*state)->synthetic;
	struct session *session = synthetic->session;
	struct thread *thread = machine_find_thread(&session->machine, PID);

	assert_ok(session_set_rss(session, thread, SYNTHETIC_ORIGIN + SECOND, 10 * MIB));
	for (; synthetic->time < 10 * SECOND; synthetic->time += SLICE_LENGTH) {
		if (synthetic->time == 8 * SECOND)
			assert_ok(session_set_rss(session, thread,
						  SYNTHETIC_ORIGIN + synthetic->time, 30 * MIB));
		synthetic_sample(synthetic, PID, PID, 1, &(uint64_t){ slot_address(0) }, 1);
	}
	synthetic_seal(synthetic);
	assert_int_equal(memory_in(session, (struct time_range){ 0, SECOND / 2 }).before, 10 * MIB);
	history_evict(&session->history, SYNTHETIC_ORIGIN + 5 * SECOND, NULL, NULL);

	struct session *sessions[] = { session, save_and_read(session, ALL_TIME) };

	for (size_t i = 0; i < ARRAY_SIZE(sessions); i++) {
		assert_int_equal(memory_in(sessions[i], ALL_TIME).before, 10 * MIB);
		assert_int_equal(memory_in(sessions[i], ALL_TIME).after, 30 * MIB);
	}
	assert_int_equal(memory_in(session, (struct time_range){ 6 * SECOND, 7 * SECOND }).after,
			 10 * MIB);
}

static void lost_waits_are_no_lost_samples_of_the_cpu(void **state)
{
	struct synthetic *synthetic = ((struct world *)*state)->synthetic;
	struct session *session = synthetic->session;

	synthetic_sample(synthetic, PID, PID, TICK, &(uint64_t){ slot_address(0) }, 1);
	assert_ok(session_add_losses(session, SYNTHETIC_ORIGIN,
				     &(struct losses){ .lost = 500, .event = 1 }));
	synthetic->time = SLICE_LENGTH;
	synthetic_seal(synthetic);

	struct session *sessions[] = { session, save_and_read(session, ALL_TIME) };

	for (size_t i = 0; i < ARRAY_SIZE(sessions); i++) {
		struct query query = query_of(&sessions[i], 1, ALL_TIME);
		struct usage usage;

		assert_ok(query_usage(&query, &usage));
		assert_int_equal(usage.losses.lost, 500);
		query.event.event = sessions[i]->recording.events.items;
		assert_ok(query_usage(&query, &usage));
		assert_int_equal(usage.losses.lost, 0);
		assert_false(usage.is_estimate);
	}
}

#define world_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		world_test(any_window_has_its_own_part_before_and_after_a_save),
		world_test(two_saves_that_overlap_count_each_moment_once),
		world_test(a_reader_that_follows_sees_each_moment_once_however_late_it_is_known),
		world_test(a_pinned_window_keeps_the_waits_that_end_in_evicted_slices),
		world_test(a_wait_kept_by_chance_has_its_weight_and_its_own_length),
		world_test(a_resource_stands_for_a_row_only_with_most_of_its_time),
		world_test(memory_that_was_measured_long_ago_outlives_eviction_and_is_saved),
		world_test(lost_waits_are_no_lost_samples_of_the_cpu),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
