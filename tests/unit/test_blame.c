/* Made-up histories whose causes are known. A library stands for a function, as none has names. */
#include "testing.h"

#include "base/text.h"
#include "query/blame/claims.h"
#include "session/wait_site.h"
#include "synthetic.h"

#define PID 100
#define THREADS 24
#define OUTSIDER 9999
#define WAITS 1 /* This is the position of their event. */
#define TICK MILLISECOND
#define TICKS 4000
#define DEEPEST 5

enum place { ASKS, COMPUTES, SLEEPS, SYNCS, IDLES, PLACES };

static struct history *history_of(const struct synthetic *synthetic)
{
	return &synthetic->session->history;
}

static void begin(struct synthetic *synthetic)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.sample_type = PERF_SAMPLE_CALLCHAIN };

	assert_ok(recording_add_event(&synthetic->session->recording, &attr, WAIT_EVENT));
	synthetic->session->recording.counts_tasks = true;
	synthetic_process(synthetic, PID, "server", PLACES);
	for (int32_t i = 1; i < THREADS; i++)
		synthetic_fork(synthetic, PID, PID, PID + i);
}

static void end(struct synthetic *synthetic)
{
	synthetic->time = TICKS * TICK;
	synthetic_seal(synthetic);
}

static struct other_thread thread_number(int number)
{
	return (struct other_thread){ .pid = PID, .tid = PID + number, .name = "server" };
}

static void add_span(struct synthetic *synthetic, int thread, enum place place, struct span span,
		     struct wait_facts facts)
{
	struct record record = { PERF_RECORD_SAMPLE,
				 PERF_RECORD_MISC_USER,
				 PID,
				 PID + thread,
				 .time = SYNTHETIC_ORIGIN,
				 .layout = &synthetic->layout,
				 .sample.ip = slot_address(place) };

	span.from += SYNTHETIC_ORIGIN;
	span.to += SYNTHETIC_ORIGIN;
	assert_ok(wait_site_of(synthetic->session, &record,
			       machine_find_thread(&synthetic->session->machine, PID + thread),
			       WAITS, &facts, &span.site));
	assert_ok(history_add_span(history_of(synthetic), &span));
	span_site_release(history_of(synthetic), span.site);
}

static void add_wait(struct synthetic *synthetic, int thread, enum place place, uint64_t from,
		     uint64_t to, struct wait_facts facts)
{
	add_span(synthetic, thread, place,
		 (struct span){ .from = from * TICK,
				.to = to * TICK,
				.is_unfinished = to == TICKS && !facts.ending },
		 facts);
}

static void add_run(struct synthetic *synthetic, int thread, uint64_t from, uint64_t to)
{
	for (; from < to; from++) {
		synthetic->time = from * TICK + TICK / 2;
		synthetic_sample(synthetic, PID, PID + thread, TICK,
				 (uint64_t[]){ slot_address(COMPUTES) }, 1);
	}
}

static struct wait_facts woken_by(int thread, enum wait_kind kind, uint64_t futex)
{
	return (struct wait_facts){ .state = STATE_SLEEPING,
				    .kind = kind,
				    .futex = futex,
				    .ending = ENDED_BY_THREAD,
				    .waker = thread_number(thread) };
}

static struct wait_facts timed(enum wait_kind kind)
{
	return (struct wait_facts){ .state = STATE_SLEEPING,
				    .kind = kind,
				    .ending = ENDED_BY_TIMER };
}

static struct wait_facts held_by(int thread, uint64_t futex)
{
	return (struct wait_facts){ .state = STATE_SLEEPING,
				    .kind = WAIT_LOCK,
				    .futex = futex,
				    .holder = thread_number(thread) };
}

/* The waits that are blamed are those of the first @waiters threads. */
static void blame(struct synthetic *synthetic, int waiters, struct time_range range,
		  struct profile *profile)
{
	AUTO(filter_deinit) struct filter chosen = {};
	struct query query = synthetic_query(
		synthetic, KEY_BIT(SORT_TID) | KEY_BIT(SORT_DSO) | KEY_BIT(SORT_SYM), range);

	for (int i = 0; i < waiters; i++)
		assert_ok(vector_push(&chosen.tids, PID + i));
	filter_deinit(&synthetic->filter);
	assert_ok(filter_set_blame(&synthetic->filter,
				   &(struct blamed_waits){ .waiters = chosen,
							   .name = "*",
							   .includes_callees = true }));
	query.event.event = &synthetic->session->recording.events.items[WAITS];
	assert_ok(profile_init_complete(profile, &query, false));
}

/* The cause is a place, or the name of a note. */
static uint64_t charged(const struct profile *profile, int32_t tid, enum place place,
			const char *note)
{
	struct label library = format_label("lib%d.so", place);
	uint64_t sum = 0;

	vector_for_each(row, &profile->rows) {
		const struct label_key *label = row_label(profile, row);

		if (row_group(profile, row)->values[SORT_TID].number == tid &&
		    (note ? starts_with(label->symbol->text, note)
			  : !strcmp(label->dso->text, library.text)))
			sum += row->self;
	}
	return sum;
}

/* What each tick that the first thread waits is owed to. */
enum outcome {
	NOT_WAITING,
	BY_COMPUTING,
	BY_SLEEPING,
	BY_SYNCING,
	BY_QUOTA,
	BY_OUTSIDER,
	BY_RIVAL,
	OUTCOMES
};

struct truth {
	struct synthetic *synthetic;
	uint64_t seed;
	uint8_t outcomes[TICKS], threads[TICKS];
};

static void settle(struct truth *truth, uint64_t from, uint64_t to, enum outcome outcome,
		   int thread)
{
	memset(truth->outcomes + from, outcome, to - from);
	memset(truth->threads + from, thread, to - from);
}

static void keep_busy(struct truth *truth, int thread, uint64_t from, uint64_t to);

/* The thread waits for the next one, perhaps timing out and trying again on the way. */
static void ask(struct truth *truth, int thread, uint64_t from, uint64_t to)
{
	uint64_t retry = from + random_below(&truth->seed, to - from);

	if (retry > from)
		add_wait(truth->synthetic, thread, ASKS, from, retry, timed(WAIT_POLL));
	add_wait(truth->synthetic, thread, ASKS, retry, to, woken_by(thread + 1, WAIT_POLL, 0));
	keep_busy(truth, thread + 1, from, to);
}

static void do_one_thing(struct truth *truth, int thread, uint64_t from, uint64_t to)
{
	struct synthetic *synthetic = truth->synthetic;
	enum outcome outcome = random_below(&truth->seed, OUTCOMES);
	struct wait_facts facts = QUEUED_WAIT;
	int rival = THREADS - 1;

	if (outcome == NOT_WAITING && thread < DEEPEST) {
		ask(truth, thread, from, to);
		return;
	}
	outcome = MAX(outcome, BY_COMPUTING);
	settle(truth, from, to, outcome, outcome == BY_RIVAL ? rival : thread);
	if (outcome == BY_COMPUTING) {
		add_run(synthetic, thread, from, to);
		return;
	}
	if (outcome == BY_SLEEPING)
		facts = timed(WAIT_SLEEP);
	if (outcome == BY_SYNCING)
		facts = (struct wait_facts){ .state = STATE_DISK,
					     .kind = WAIT_DISK,
					     .ending = ENDED_BY_INTERRUPT };
	if (outcome == BY_QUOTA)
		facts.resource = QUOTA_RESOURCE;
	if (outcome == BY_OUTSIDER) {
		facts = woken_by(0, WAIT_NETWORK, 0);
		facts.waker.pid = facts.waker.tid = OUTSIDER;
	}
	if (outcome == BY_RIVAL) {
		facts.queue_cpu = 1 + (synthetic->cpu = 1);
		facts.holder = thread_number(rival);
		add_run(synthetic, rival, from, to);
		synthetic->cpu = 0;
	}
	add_wait(synthetic, thread, outcome == BY_SYNCING ? SYNCS : SLEEPS, from, to, facts);
}

static void keep_busy(struct truth *truth, int thread, uint64_t from, uint64_t to)
{
	while (from < to) {
		uint64_t next = from + 1 + random_below(&truth->seed, to - from);

		do_one_thing(truth, thread, from, next);
		from = next;
	}
}

static void check_window(const struct truth *truth, uint64_t from, uint64_t to)
{
	AUTO(profile_deinit) struct profile profile = {};
	uint64_t expected[THREADS][OUTCOMES] = {}, total = 0, outside = 0;

	for (uint64_t tick = from; tick < to; tick++) {
		expected[truth->threads[tick]][truth->outcomes[tick]] += TICK;
		total += truth->outcomes[tick] ? TICK : 0;
		outside += truth->outcomes[tick] == BY_OUTSIDER ? TICK : 0;
	}
	blame(truth->synthetic, 1, (struct time_range){ from * TICK, to * TICK }, &profile);
	assert_int_equal(profile.period, total);
	assert_int_equal(charged(&profile, OUTSIDER, 0, "[outside the target: add -p "), outside);
	for (int thread = 1; thread < THREADS; thread++) {
		const uint64_t *own = expected[thread];

		assert_int_equal(charged(&profile, PID + thread, COMPUTES, NULL),
				 own[BY_COMPUTING] + own[BY_RIVAL]);
		assert_int_equal(charged(&profile, PID + thread, SLEEPS, NULL), own[BY_SLEEPING]);
		assert_int_equal(charged(&profile, PID + thread, SYNCS, NULL), own[BY_SYNCING]);
		assert_int_equal(charged(&profile, PID + thread, 0, "[cgroup quota]"),
				 own[BY_QUOTA]);
	}
}

static void each_moment_goes_to_its_known_cause_in_any_window(void **state)
{
	AUTO_FREE struct truth *truth = calloc(1, sizeof(*truth));

	assert_non_null(truth);
	*truth = (struct truth){ .synthetic = *state, .seed = 25 };
	begin(truth->synthetic);
	for (uint64_t from = 0; from + 200 < TICKS;) {
		uint64_t to = from + 1 + random_below(&truth->seed, 150),
			 next = to + 10 + random_below(&truth->seed, 30);

		ask(truth, 0, from, to);
		/* In between, each is busy with what nobody waits for. */
		for (int thread = 0; thread <= DEEPEST; thread++)
			add_run(truth->synthetic, thread, to, next);
		from = next;
	}
	end(truth->synthetic);
	check_window(truth, 0, TICKS);
	for (int i = 0; i < 40; i++) {
		uint64_t from = random_below(&truth->seed, TICKS - 1);

		check_window(truth, from, from + 1 + random_below(&truth->seed, TICKS - from));
	}
}

/* The facts contradict each other in every way, as those of a damaged file may. */
static uint64_t add_nonsense(struct synthetic *synthetic, uint64_t *seed, int thread)
{
	struct span span = { .from = random_below(seed, (TICKS - 300) * TICK),
			     .is_unfinished = random_below(seed, 2) };
	struct wait_facts facts = { .state = 1 + random_below(seed, STATE_DISK),
				    .kind = random_below(seed, WAIT_KINDS),
				    .ending = random_below(seed, WAIT_ENDINGS),
				    .waker = thread_number((int)random_below(seed, THREADS + 2)),
				    .futex = random_below(seed, 3),
				    .queue_cpu = random_below(seed, 3) };

	span.to = span.from + 1 + random_below(seed, random_below(seed, 4) ? TICK : 300 * TICK);
	span.value = span.to - span.from < TICK ? TICK : 0;
	if (random_below(seed, 2))
		facts.holder = thread_number((int)random_below(seed, THREADS));
	add_span(synthetic, thread, random_below(seed, PLACES), span, facts);
	return span.value ? span.value : span.to - span.from;
}

static void blame_adds_up_to_the_waiting_time_whatever_the_history(void **state)
{
	struct synthetic *synthetic = *state;
	uint64_t seed = 52, total = 0, waited[THREADS] = {};

	begin(synthetic);
	for (int i = 0; i < 3000; i++) {
		int thread = (int)random_below(&seed, THREADS);
		uint64_t from = random_below(&seed, TICKS - 5);

		waited[thread] += add_nonsense(synthetic, &seed, thread);
		add_run(synthetic, thread, from, from + random_below(&seed, 5));
	}
	end(synthetic);
	for (int waiters = 1; waiters <= 4; waiters++) {
		AUTO(profile_deinit) struct profile profile = {};

		total += waited[waiters - 1];
		blame(synthetic, waiters, ALL_TIME, &profile);
		assert_int_equal(profile.period, total);
	}
}

static void a_queue_leads_to_each_holder_although_a_newcomer_has_jumped_it(void **state)
{
	enum { LOCK = 64, FIRST = 5, NEWCOMER = 6 };
	AUTO(profile_deinit) struct profile profile = {};
	struct synthetic *synthetic = *state;

	begin(synthetic);
	add_wait(synthetic, FIRST, SYNCS, 0, 70, timed(WAIT_SLEEP));
	add_wait(synthetic, NEWCOMER, IDLES, 0, 70, timed(WAIT_SLEEP));
	add_run(synthetic, NEWCOMER, 70, 100);
	/* The second waiter is woken in vain, and queues again behind the first. */
	add_wait(synthetic, 1, ASKS, 0, 70, woken_by(FIRST, WAIT_LOCK, LOCK));
	add_wait(synthetic, 0, ASKS, 10, 100, woken_by(NEWCOMER, WAIT_LOCK, LOCK));
	add_wait(synthetic, 1, ASKS, 70, 101, woken_by(0, WAIT_LOCK, LOCK));
	end(synthetic);
	blame(synthetic, 2, (struct time_range){ 0, 100 * TICK }, &profile);
	assert_int_equal(charged(&profile, PID + FIRST, SYNCS, NULL), (60 + 70) * TICK);
	assert_int_equal(charged(&profile, PID + NEWCOMER, COMPUTES, NULL), TICK * 2 * 30);
}

static void a_cycle_of_holders_is_a_deadlock_from_when_it_closes(void **state)
{
	AUTO(profile_deinit) struct profile profile = {};
	struct synthetic *synthetic = *state;

	begin(synthetic);
	add_wait(synthetic, 0, ASKS, 0, TICKS, held_by(1, 8));
	add_wait(synthetic, 1, ASKS, 0, TICKS, held_by(2, 16));
	add_run(synthetic, 2, 0, 500);
	add_wait(synthetic, 2, ASKS, 500, TICKS, held_by(1, 8));
	end(synthetic);
	blame(synthetic, 1, ALL_TIME, &profile);
	assert_int_equal(charged(&profile, PID + 2, COMPUTES, NULL), 500 * TICK);
	assert_int_equal(charged(&profile, PID + 1, 0, "[deadlock]"), (TICKS - 500) * TICK);
}

static void whoever_kills_a_waiter_is_not_its_cause(void **state)
{
	AUTO(profile_deinit) struct profile profile = {};
	struct wait_facts killed = woken_by(1, WAIT_PIPE, 0);
	struct synthetic *synthetic = *state;

	killed.ending = ENDED_BY_SIGNAL;
	begin(synthetic);
	add_wait(synthetic, 0, ASKS, 0, 100, killed);
	add_run(synthetic, 1, 0, 100);
	end(synthetic);
	blame(synthetic, 1, ALL_TIME, &profile);
	assert_int_equal(charged(&profile, PID, 0, "[ended by a signal]"), 100 * TICK);
}

static void a_few_samples_do_not_stand_for_a_long_time(void **state)
{
	AUTO(profile_deinit) struct profile profile = {};
	struct synthetic *synthetic = *state;

	begin(synthetic);
	add_wait(synthetic, 0, ASKS, 0, 1000, woken_by(1, WAIT_PIPE, 0));
	add_run(synthetic, 1, 990, 1000);
	end(synthetic);
	blame(synthetic, 1, ALL_TIME, &profile);
	assert_int_equal(charged(&profile, PID + 1, COMPUTES, NULL), 10 * TICK);
	assert_int_equal(charged(&profile, PID + 1, 0, "[not sampled]"), 990 * TICK);
}

static void a_saved_file_has_the_same_causes(void **state)
{
	AUTO(profile_deinit) struct profile profile = {};
	struct synthetic *synthetic = *state;
	struct session *live = synthetic->session;
	struct wait_facts quota = QUEUED_WAIT;

	quota.resource = QUOTA_RESOURCE;
	begin(synthetic);
	add_wait(synthetic, 0, ASKS, 0, TICKS, held_by(1, 8));
	add_wait(synthetic, 1, ASKS, 0, 1000, woken_by(2, WAIT_NETWORK, 0));
	add_wait(synthetic, 2, SLEEPS, 0, 1000, quota);
	add_wait(synthetic, 1, SLEEPS, 1000, TICKS, timed(WAIT_SLEEP));
	end(synthetic);
	synthetic->session = save_and_read(live, ALL_TIME);
	blame(synthetic, 1, ALL_TIME, &profile);
	synthetic->session = live;
	assert_int_equal(charged(&profile, PID + 2, 0, "[cgroup quota]"), 1000 * TICK);
	assert_int_equal(charged(&profile, PID + 1, SLEEPS, NULL), (TICKS - 1000) * TICK);
}

static void thinning_keeps_large_claims_and_each_share(UNUSED void **state)
{
	enum { CLAIMS = 50000, LIMIT = 1000 };
	AUTO_VECTOR claim_vector claims = {};
	double before[3] = {}, after[3] = {};
	uint64_t seed = 3;

	for (int i = 0; i < CLAIMS; i++) {
		struct charge charge = { .chain = i == 7 ? 2 : i < CLAIMS / 5,
					 .amount = i == 7 ? 1e6
							  : 1 + (double)random_below(&seed, 100) };

		before[charge.chain] += charge.amount;
		assert_ok(vector_push(&claims, (struct claim){ .charge = charge }));
	}
	claims_thin(&claims, LIMIT);
	assert_true(claims.count <= LIMIT + 1);
	vector_for_each(claim, &claims)
		after[claim->charge.chain] += claim->charge.amount;
	assert_float_equal(after[2], before[2], 0);
	assert_float_equal(after[1], before[1], 5000);
	assert_float_equal(after[0] + after[1], before[0] + before[1], 1);
}

static void a_thread_that_was_not_seen_has_no_state(void **state)
{
	AUTO(profile_deinit) struct profile profile = {}, by_state = {};
	struct synthetic *synthetic = *state;
	struct wait_facts by_outsider = woken_by(1, WAIT_PIPE, 0);

	by_outsider.waker = (struct other_thread){ OUTSIDER, OUTSIDER, "outsider" };
	begin(synthetic);
	add_run(synthetic, 1, 0, 100);
	add_wait(synthetic, 0, ASKS, 0, 100, woken_by(1, WAIT_PIPE, 0));
	add_wait(synthetic, 0, ASKS, 200, 500, by_outsider);
	end(synthetic);
	blame(synthetic, 1, ALL_TIME, &profile);
	assert_int_equal(profile.period, 400 * TICK);
	assert_int_equal(profile.usage.states.by_state[STATE_RUNNING], 100 * TICK);

	struct query query = profile.scan.query;

	query.keys = KEY_BIT(SORT_STATE) | KEY_BIT(SORT_WAIT);
	assert_ok(profile_init_complete(&by_state, &query, false));
	assert_int_equal(by_state.rows.count, 2);
	vector_for_each(row, &by_state.rows) {
		const union key_value *values = row_group(&by_state, row)->values;
		bool is_unseen = row->self == 300 * TICK;

		assert_string_equal(values[SORT_STATE].text->text,
				    is_unseen ? NO_VALUE : "running");
		assert_string_equal(values[SORT_WAIT].text->text, is_unseen ? "" : NO_VALUE);
	}
}

static void wall_time_leaves_out_a_pause_of_cpu_time(void **state)
{
	struct synthetic *synthetic = *state;
	struct usage waits, wall;

	begin(synthetic);
	add_run(synthetic, 1, 0, 100);
	add_wait(synthetic, 0, SLEEPS, 0, 400, timed(WAIT_SLEEP));
	assert_ok(history_pause_event(history_of(synthetic), 0, SYNTHETIC_ORIGIN + 100 * TICK));
	end(synthetic);

	struct query query = synthetic_query(synthetic, 0, (struct time_range){ 0, 400 * TICK });

	query.event.event = &synthetic->session->recording.events.items[WAITS];
	assert_ok(query_usage(&query, &waits));
	query.event.event = &wall_event;
	assert_ok(query_usage(&query, &wall));
	assert_int_equal(waits.duration, 400 * TICK);
	assert_int_equal(wall.duration, 100 * TICK);
	/* One thread ran all the time, and one slept. */
	assert_float_equal(usage_cpus(&waits, waits.states.by_state[STATE_RUNNING]), 1, 0.001);
	assert_float_equal(usage_cpus(&waits, waits.states.by_state[STATE_SLEEPING]), 1, 0.001);
	assert_float_equal(usage_cpus(&wall, wall.states.by_state[STATE_RUNNING]), 1, 0.001);
	assert_float_equal(usage_cpus(&wall, wall.states.by_state[STATE_SLEEPING]), 1, 0.001);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(each_moment_goes_to_its_known_cause_in_any_window),
		synthetic_test(blame_adds_up_to_the_waiting_time_whatever_the_history),
		synthetic_test(a_queue_leads_to_each_holder_although_a_newcomer_has_jumped_it),
		synthetic_test(a_cycle_of_holders_is_a_deadlock_from_when_it_closes),
		synthetic_test(whoever_kills_a_waiter_is_not_its_cause),
		synthetic_test(a_few_samples_do_not_stand_for_a_long_time),
		synthetic_test(a_saved_file_has_the_same_causes),
		synthetic_test(a_thread_that_was_not_seen_has_no_state),
		synthetic_test(wall_time_leaves_out_a_pause_of_cpu_time),
		cmocka_unit_test(thinning_keeps_large_claims_and_each_share),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
