/* Keeping, evicting and saving samples. */
#include "testing.h"

#include "base/text.h"
#include "save/saver.h"
#include "story.h"

#define BUDGET MIB
#define SEEDS 8

static bool always(void *context)
{
	(void)context;
	return true;
}

static void tell_within_budget(struct story *story, uint64_t duration, size_t limit)
{
	for (uint64_t told = 0; told < duration; told += SLICE_LENGTH) {
		story_tell(story, SLICE_LENGTH);
		session_trim(story->synthetic->session, BUDGET);
		assert_in_range(session_bytes(story->synthetic->session), 1, limit);
	}
}

static void what_eviction_leaves_is_within_budget_and_whole(void **state)
{
	AUTO(story_deinit) struct story story = { *state, .seed = 1 };
	const struct session *session = story.synthetic->session;

	for (int round = 0; round < 6; round++) {
		tell_within_budget(&story, 3 * SECOND, BUDGET);
		assert_story_in(&story, session, history_range(&session->history));
	}
	assert_true(history_range(&session->history).from > 10 * SECOND);
	assert_true(session_bytes(session) > BUDGET * 3 / 4);
	/* Ids are used again, or the pools would grow for ever. */
	assert_true(session->history.stacks.nodes.end < BUDGET / sizeof(struct stack));
}

static void a_pinned_window_stays_and_leaves_a_gap(void **state)
{
	AUTO(story_deinit) struct story story = { *state, .seed = 2 };
	struct session *session = story.synthetic->session;
	struct time_range window = { SECOND / 2, SECOND };
	slice_vector pinned = {};

	story_tell(&story, SECOND);
	assert_ok(history_pin(&session->history, window, &pinned));
	tell_within_budget(&story, 10 * SECOND, 2 * BUDGET);
	assert_int_equal(history_range(&session->history).from, window.from);
	assert_story_in(&story, session, window);
	assert_int_equal(history_coverage(&session->history, (struct time_range){ 0, 4 * SECOND }),
			 time_range_length(window));

	history_unpin(&session->history, &pinned);
	session_trim(session, BUDGET);
	assert_int_equal(session->history.pinned_bytes, 0);
	assert_in_range(session_bytes(session), 1, BUDGET);
	assert_true(history_range(&session->history).from > window.to);
}

static void the_last_second_stays_whatever_the_budget(void **state)
{
	AUTO(story_deinit) struct story story = { *state, .seed = 3 };
	struct session *session = story.synthetic->session;

	story_tell(&story, 3 * SECOND);
	session_trim(session, 1);
	assert_int_equal(history_range(&session->history).from, 2 * SECOND);
}

static void evicting_every_slice_frees_everything(void **state)
{
	AUTO(story_deinit) struct story story = { *state, .seed = 4 };
	struct session *session = story.synthetic->session;
	struct history *history = &session->history;

	tell_within_budget(&story, 5 * SECOND, BUDGET);
	story_end(&story);
	history_evict(history, UINT64_MAX, always, NULL);
	assert_int_equal(history->slices.count, 0);
	assert_int_equal(history->sealed_bytes, 0);
	assert_int_equal(history->contexts.count, 0);
	assert_int_equal(history->stacks.nodes.count, 0);
	assert_int_equal(history->stacks.frames.count, 0);
	assert_int_equal(session->machine.threads.count, 0);
	assert_int_equal(session->machine.bytes, 0);
	assert_int_equal(binaries_bytes(session->binaries), 0);
}

static void a_stack_is_stored_once(void **state)
{
	enum { STACKS = 300000 }; /* enough for a pool's chunks to come in slabs */
	struct synthetic *synthetic = *state;
	struct history *history = &synthetic->session->history;

	synthetic_process(synthetic, 10, "server", 1);
	for (uint64_t i = 0; i < 2 * STACKS; i++) {
		uint64_t number = i % STACKS;

		synthetic_sample(synthetic, 10, 10, 1,
				 (uint64_t[]){ slot_address(0) + number % 1000,
					       slot_address(0) + number / 1000 },
				 2);
	}
	synthetic->time += SLICE_LENGTH;
	synthetic_seal(synthetic);
	assert_int_equal(history->stacks.nodes.count, STACKS + STACKS / 1000);
	assert_int_equal(history->stacks.frames.count, 1000 + STACKS / 1000);
}

static void a_sample_too_late_for_its_slice_still_counts(void **state)
{
	struct synthetic *synthetic = *state;
	struct history *history = &synthetic->session->history;

	synthetic->time = SECOND;
	synthetic_seal(synthetic);
	synthetic->time = 0;
	synthetic_sample(synthetic, 10, 10, 1, &(uint64_t){ 1 }, 1);
	synthetic->time = 2 * SECOND;
	synthetic_seal(synthetic);
	for (size_t i = 0; i < history->slices.count; i++)
		assert_int_equal(history->slices.items[i]->samples.count,
				 i == SECOND / SLICE_LENGTH);
}

static void any_window_survives_saving_and_reading(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		AUTO(story_deinit) struct story story = { synthetic_new(), .seed = seed };
		struct session *session = story.synthetic->session;

		tell_within_budget(&story, seed * SECOND / 2, BUDGET);

		struct time_range range = history_range(&session->history);

		range.from += random_below(&story.seed, 3) * SLICE_LENGTH;
		range.to -= random_below(&story.seed, 3) * SLICE_LENGTH;

		struct session *copy = save_and_read(session, range);
		struct session *second_copy = save_and_read(copy, ALL_TIME);

		assert_story_in(&story, copy, range);
		assert_story_in(&story, second_copy, range);
		assert_story_in(&(struct story){}, copy, (struct time_range){ 0, range.from });
		assert_story_in(&(struct story){}, copy,
				(struct time_range){ range.to, UINT64_MAX });
		synthetic_free(story.synthetic);
	}
}

static void sample_and_wait(struct synthetic *synthetic, int32_t tid, uint64_t duration)
{
	synthetic_sample(synthetic, 10, tid, 1, &(uint64_t){ slot_address(0) }, 1);
	synthetic->time += duration;
	synthetic_seal(synthetic);
}

static void a_file_covers_the_idle_time_but_not_the_evicted(void **state)
{
	struct synthetic *synthetic = *state;
	struct session *session = synthetic->session;
	slice_vector pinned = {};

	synthetic_process(synthetic, 10, "server", 1);
	synthetic->time = 2 * SECOND;
	sample_and_wait(synthetic, 10, 8 * SECOND);
	assert_ok(history_pin(&session->history, (struct time_range){ 0, 3 * SECOND }, &pinned));
	history_evict(&session->history, SYNTHETIC_ORIGIN + 9 * SECOND, always, NULL);
	sample_and_wait(synthetic, 10, SLICE_LENGTH);

	struct session *copy = save_and_read(session, ALL_TIME);

	history_unpin(&session->history, &pinned);
	assert_int_equal(history_coverage(&copy->history, ALL_TIME), 4 * SECOND + SLICE_LENGTH);
	copy = save_and_read(copy, ALL_TIME);
	assert_int_equal(history_coverage(&copy->history, ALL_TIME), 4 * SECOND + SLICE_LENGTH);
	session->options.begins_at_first_sample = true;
	assert_int_equal(save_and_read(session, ALL_TIME)->history.origin,
			 SYNTHETIC_ORIGIN + 2 * SECOND);
}

static void a_leader_that_never_runs_still_names_its_process(void **state)
{
	struct synthetic *synthetic = *state;
	struct process *process = NULL;

	synthetic_process(synthetic, 10, "daemon", 1);
	synthetic->time = SECOND;
	for (int32_t tid = 11; tid < 14; tid++) {
		synthetic_fork(synthetic, 10, 10, tid);
		synthetic_comm(synthetic, 10, tid, "worker", false);
		sample_and_wait(synthetic, tid, SECOND);
		synthetic_exit(synthetic, 10, tid);
		synthetic->time += 5 * SECOND;
	}
	synthetic_seal(synthetic);

	struct session *copy =
		save_and_read(synthetic->session, (struct time_range){ SECOND, UINT64_MAX });

	assert_int_equal(copy->history.contexts.count, 3);
	pool_for_each(id, &copy->history.contexts) {
		const struct thread *thread = context_at(&copy->history, id)->comm->thread;

		process = process ?: thread->process;
		assert_ptr_equal(thread->process, process);
		assert_string_equal(thread->leader->name->text, "daemon");
	}
}

static void a_full_queue_refuses_a_window_but_never_a_snapshot(void **state)
{
	struct synthetic *synthetic = *state;
	AUTO(saver_deinit) struct saver saver = { synthetic->session, .config.path = "/dev/null" };
	struct time_range window = { 0, SECOND };

	sample_and_wait(synthetic, 10, SECOND);
	for (int i = 0; i <= MAX_WAITING_SAVES; i++)
		assert_ok(saver_request(&saver, window, NULL));
	assert_fails(saver_request(&saver, window, NULL), "waiting already");
	for (int i = 0; i < 3; i++)
		assert_ok(saver_request(&saver, ALL_TIME, NULL));
	assert_int_equal(saver.queue.count, MAX_WAITING_SAVES + 2);
}

static void a_long_path_of_a_save_is_told_with_its_end_and_a_mark(void **state)
{
	struct save_result result = { .path = path_format("/%02000d/new.data", 0),
				      .old_path = path_format("/%02000d/old.data", 0) };
	struct sentence told = save_result_text(&result);

	(void)state;
	assert_non_null(strstr(told.text, "0" CUT_MARK "0"));
	assert_non_null(strstr(told.text, "/new.data; the earlier one is /0"));
	assert_true(ends_with(told.text, "/old.data"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(what_eviction_leaves_is_within_budget_and_whole),
		synthetic_test(a_pinned_window_stays_and_leaves_a_gap),
		synthetic_test(the_last_second_stays_whatever_the_budget),
		synthetic_test(evicting_every_slice_frees_everything),
		synthetic_test(a_stack_is_stored_once),
		synthetic_test(a_sample_too_late_for_its_slice_still_counts),
		cmocka_unit_test(a_long_path_of_a_save_is_told_with_its_end_and_a_mark),
		scratch_test(any_window_survives_saving_and_reading),
		synthetic_test(a_file_covers_the_idle_time_but_not_the_evicted),
		synthetic_test(a_leader_that_never_runs_still_names_its_process),
		synthetic_test(a_full_queue_refuses_a_window_but_never_a_snapshot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
