#include "testing.h"

#include <sys/syscall.h>

#include "session/wait_site.h"
#include "synthetic.h"

#define THREADS 6
#define FIRST_TID 100
#define LENGTH (20 * SECOND)
#define TICK MILLISECOND
#define TICKS (LENGTH / TICK)

/* A thread's life, tick by tick, and how much of it the history has been told. */
struct life {
	uint8_t states[TICKS];
	size_t told;
	struct open_span *open;
};

static void live(struct life *life, uint64_t *seed)
{
	for (size_t tick = 0; tick < TICKS;) {
		uint8_t state = random_below(seed, STATE_DISK + 1);
		size_t length = 1 + random_below(seed, state && !random_below(seed, 8) ? 4000 : 40);

		for (; length-- && tick < TICKS; tick++)
			life->states[tick] = state;
	}
}

static size_t end_of_state(const struct life *life, size_t tick)
{
	size_t end = tick;

	while (end < TICKS && life->states[end] == life->states[tick])
		end++;
	return end;
}

static struct span_site site_of(struct synthetic *synthetic, int32_t tid, struct wait_facts facts)
{
	struct record record = { PERF_RECORD_SAMPLE,
				 PERF_RECORD_MISC_USER,
				 FIRST_TID,
				 tid,
				 .time = SYNTHETIC_ORIGIN + synthetic->time,
				 .layout = &synthetic->layout,
				 .sample.ip = slot_address(0) };
	struct thread *thread = machine_find_thread(&synthetic->session->machine, tid);
	struct span_site site;

	assert_ok(wait_site_of(synthetic->session, &record, thread, 1, &facts, &site));
	return site;
}

/* As a live source does: a wait that outlasts the slice is begun now, and ended when it ends. */
static void tell_wait(struct synthetic *synthetic, struct life *life, int32_t tid, size_t now)
{
	struct history *history = &synthetic->session->history;
	size_t end = end_of_state(life, life->told);
	struct time_range times = { SYNTHETIC_ORIGIN + life->told * TICK,
				    SYNTHETIC_ORIGIN + end * TICK };
	struct span_site site =
		site_of(synthetic, tid, (struct wait_facts){ .state = life->states[life->told] });

	if (end > now)
		assert_ok(history_open_span(
			history, &(struct span){ .from = times.from, .site = site }, &life->open));
	else
		assert_ok(history_add_span(
			history,
			&(struct span){ .from = times.from, .to = times.to, .site = site }));
	span_site_release(history, site);
	life->told = end;
}

static void tell(struct synthetic *synthetic, struct life *life, int32_t tid, size_t now)
{
	if (life->open && life->told <= now) {
		struct span ended = { .from = life->open->span.from,
				      .to = SYNTHETIC_ORIGIN + life->told * TICK,
				      .site = life->open->span.site };

		assert_ok(
			history_close_span(&synthetic->session->history, TAKE(life->open), &ended));
	}
	while (life->told < now) {
		if (life->states[life->told] != STATE_RUNNING) {
			tell_wait(synthetic, life, tid, now);
			continue;
		}
		synthetic->time = life->told++ * TICK;
		synthetic_sample(synthetic, FIRST_TID, tid, TICK, (uint64_t[]){ slot_address(0) },
				 1);
	}
}

static void check_window(struct synthetic *synthetic, const struct life *life, int32_t tid,
			 struct time_range window)
{
	struct query query = synthetic_query(synthetic, KEY_BIT(SORT_STATE), window);
	AUTO(profile_deinit) struct profile profile = {};
	uint64_t expected[THREAD_STATES] = {};

	synthetic->filter.tids.count = 0;
	assert_ok(vector_push(&synthetic->filter.tids, tid));
	query.event.event = &wall_event;
	assert_ok(profile_init_complete(&profile, &query, false));
	for (size_t tick = window.from / TICK; tick < window.to / TICK; tick++)
		expected[life->states[tick]] += TICK;
	assert_int_equal(profile.period, time_range_length(window));
	vector_for_each(row, &profile.rows) {
		enum thread_state state = 0;

		while (state < THREAD_STATES - 1 && expected[state] != row->self)
			state++;
		assert_int_equal(TAKE_OR(expected[state], 0), row->self);
	}
}

static void the_states_of_each_thread_add_up_to_any_window(void **state)
{
	struct synthetic *synthetic = *state;
	AUTO_FREE struct life *lives = calloc(THREADS, sizeof(*lives));
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.sample_type = PERF_SAMPLE_CALLCHAIN };
	const uint64_t slices = LENGTH / SLICE_LENGTH;
	uint64_t seed = 16;

	assert_non_null(lives);
	assert_ok(recording_add_event(&synthetic->session->recording, &attr, WAIT_EVENT));
	synthetic_process(synthetic, FIRST_TID, "server", 1);
	for (int32_t i = 0; i < THREADS; i++) {
		live(&lives[i], &seed);
		if (i)
			synthetic_fork(synthetic, FIRST_TID, FIRST_TID, FIRST_TID + i);
	}
	for (uint64_t now = SLICE_LENGTH; now <= LENGTH; now += SLICE_LENGTH) {
		for (int32_t i = 0; i < THREADS; i++)
			tell(synthetic, &lives[i], FIRST_TID + i, now / TICK);
		synthetic->time = now;
		synthetic_seal(synthetic);
	}
	for (int32_t i = 0; i < 300; i++) {
		uint64_t first = random_below(&seed, slices),
			 end = first + 1 + random_below(&seed, slices - first);

		check_window(synthetic, &lives[i % THREADS], FIRST_TID + i % THREADS,
			     (struct time_range){ first * SLICE_LENGTH, end * SLICE_LENGTH });
	}
}

static void seal_at(struct synthetic *synthetic, uint64_t time)
{
	synthetic->time = time;
	synthetic_seal(synthetic);
}

/* As a live source does: /proc shows it, a sample ends it, and then BPF names a waker, if any. */
static void sleep_until_woken(struct synthetic *synthetic, struct time_range times, int32_t waker)
{
	struct history *history = &synthetic->session->history;
	struct span_site seen =
		site_of(synthetic, FIRST_TID, (struct wait_facts){ .state = STATE_SLEEPING });
	struct span_site reported =
		site_of(synthetic, FIRST_TID,
			(struct wait_facts){ .waker = { .tid = waker, .name = "waker" },
					     .state = STATE_SLEEPING });
	struct time_range clock = { SYNTHETIC_ORIGIN + times.from, SYNTHETIC_ORIGIN + times.to };
	struct open_span *wait;

	assert_ok(history_open_span(history, &(struct span){ .from = clock.from, .site = seen },
				    &wait));
	seal_at(synthetic, times.to - 3 * SLICE_LENGTH);
	assert_ok(history_close_span(history, wait,
				     &(struct span){ .from = clock.from,
						     .to = clock.to,
						     .site = waker ? reported : seen }));
	span_site_release(history, seen);
	span_site_release(history, reported);
}

static uint64_t time_woken_by(struct synthetic *synthetic, int32_t waker, struct time_range window)
{
	struct query query = synthetic_query(synthetic, WAKER_KEYS, window);
	AUTO(profile_deinit) struct profile profile = {};
	uint64_t sum = 0;

	query.event.event = &synthetic->session->recording.events.items[1];
	assert_ok(profile_init_complete(&profile, &query, false));
	vector_for_each(row, &profile.rows)
		if (row_group(&profile, row)->values[SORT_WAKER_TID].number == waker)
			sum += row->self;
	return sum;
}

static void each_long_wait_has_its_own_waker_in_any_window(void **state)
{
	struct synthetic *synthetic = *state;
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.sample_type = PERF_SAMPLE_CALLCHAIN };
	/* Each begins as the one before it ends, some at the very start of a slice. */
	static const uint64_t ends[] = { 50, 2050, 4000, 5500, 9030, 9730 };
	static const int32_t wakers[] = { 7, 0, 8, 9, 10 };
	uint64_t seed = 17;

	assert_ok(recording_add_event(&synthetic->session->recording, &attr, WAIT_EVENT));
	synthetic_process(synthetic, FIRST_TID, "server", 1);
	for (size_t i = 0; i < ARRAY_SIZE(wakers); i++)
		sleep_until_woken(synthetic,
				  (struct time_range){ ends[i] * TICK, ends[i + 1] * TICK },
				  wakers[i]);
	seal_at(synthetic, 100 * SLICE_LENGTH);
	for (int round = 0; round < 100; round++) {
		uint64_t first = random_below(&seed, 100),
			 end = first + 1 + random_below(&seed, 100 - first);
		struct time_range window = { first * SLICE_LENGTH, end * SLICE_LENGTH };

		for (size_t i = 0; i < ARRAY_SIZE(wakers); i++)
			assert_int_equal(
				time_woken_by(synthetic, wakers[i], window),
				time_range_length(time_range_overlap(
					window, (struct time_range){ ends[i] * TICK,
								     ends[i + 1] * TICK })));
	}
}

static void a_saved_file_has_the_running_before_its_first_wait(void **state)
{
	struct synthetic *synthetic = *state;
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.sample_type = PERF_SAMPLE_CALLCHAIN };
	AUTO(profile_deinit) struct profile profile = {};

	assert_ok(recording_add_event(&synthetic->session->recording, &attr, WAIT_EVENT));
	synthetic_process(synthetic, FIRST_TID, "server", 1);
	history_note_waits(&synthetic->session->history, SYNTHETIC_ORIGIN + SECOND + TICK);
	for (synthetic->time = 0; synthetic->time < 3 * SECOND; synthetic->time += TICK)
		synthetic_sample(synthetic, FIRST_TID, FIRST_TID, TICK,
				 (uint64_t[]){ slot_address(0) }, 1);
	sleep_until_woken(synthetic, (struct time_range){ 3 * SECOND, 4 * SECOND }, 0);
	seal_at(synthetic, 4 * SECOND);

	struct session *copy = save_and_read(synthetic->session, ALL_TIME);
	struct query query = synthetic_query(synthetic, KEY_BIT(SORT_STATE), ALL_TIME);

	query.sessions = &copy;
	query.event.event = &wall_event;
	assert_ok(profile_init_complete(&profile, &query, false));
	assert_int_equal(profile.period, 3 * SECOND - TICK);
}

static struct wait_facts facts_of(struct blocking_call call, enum thread_state state)
{
	struct wait_facts facts = { .state = state };

	wait_classify(&call, &facts);
	return facts;
}

static void a_wait_has_the_kind_of_its_call(UNUSED void **state)
{
	static const struct {
		struct blocking_call call;
		enum thread_state state;
		enum wait_kind kind;
	} cases[] = {
		{ { .number = SYS_read, .file_mode = S_IFIFO }, STATE_SLEEPING, WAIT_PIPE },
		{ { .number = SYS_read, .file_mode = S_IFSOCK }, STATE_SLEEPING, WAIT_NETWORK },
		{ { .number = SYS_read, .file_mode = S_IFREG }, STATE_DISK, WAIT_DISK },
		{ { .number = SYS_futex }, STATE_SLEEPING, WAIT_LOCK },
		{ { .number = SYS_futex }, STATE_RUNNABLE, WAIT_CPU },
		{ { .number = SYS_futex, .is_32_bit = true }, STATE_SLEEPING, WAIT_OTHER },
		{ { .number = -1 }, STATE_DISK, WAIT_FAULT },
		{ { .number = SYS_restart_syscall }, STATE_SLEEPING, WAIT_OTHER },
	};
	static const struct {
		const char *function;
		enum wait_kind kind;
	} resumed[] = { { "do_no_restart_syscall", WAIT_LOCK },
			{ "do_restart_poll", WAIT_POLL },
			{ "hrtimer_nanosleep_restart", WAIT_SLEEP },
			{ "0", WAIT_OTHER } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(facts_of(cases[i].call, cases[i].state).kind, cases[i].kind);
	for (size_t i = 0; i < ARRAY_SIZE(resumed); i++) {
		struct blocking_call call = { .number = SYS_restart_syscall,
					      .resumed_function = resumed[i].function };

		assert_int_equal(facts_of(call, STATE_SLEEPING).kind, resumed[i].kind);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(the_states_of_each_thread_add_up_to_any_window),
		synthetic_test(each_long_wait_has_its_own_waker_in_any_window),
		synthetic_test(a_saved_file_has_the_running_before_its_first_wait),
		cmocka_unit_test(a_wait_has_the_kind_of_its_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
