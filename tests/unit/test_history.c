/* Keeping, evicting and saving samples. */
#include "testing.h"

#include "session/file.h"
#include "session/saver.h"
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
	assert_int_equal(history->stacks.branch_count, 0);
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

static struct session *save_and_read(struct session *session, struct time_range range)
{
	AUTO(saver_deinit) struct saver saver = { session, .config.path = "saved.data" };
	struct save_result result;
	struct session *copy;

	assert_ok(saver_request(&saver, range, false));
	assert_true(saver_wait(&saver, &result));
	assert_ok(result.error);
	assert_ok(session_open_file(session->workspace, "saved.data", &session->options, &copy));
	for (bool done = false; !done;)
		assert_ok(session_load_more(copy, &done));
	assert_int_equal(copy->samples, result.samples);
	return copy;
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(what_eviction_leaves_is_within_budget_and_whole),
		synthetic_test(a_pinned_window_stays_and_leaves_a_gap),
		synthetic_test(the_last_second_stays_whatever_the_budget),
		synthetic_test(evicting_every_slice_frees_everything),
		synthetic_test(a_stack_is_stored_once),
		synthetic_test(a_sample_too_late_for_its_slice_still_counts),
		scratch_test(any_window_survives_saving_and_reading),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
