/* A standing query against a plain recount, while the question and the history keep changing. */
#include "testing.h"

#include <stdio.h>

#include "query/standing.h"
#include "recount.h"
#include "symbols/binary_private.h"

#define ROUNDS 150
#define KEEPER_PID 50

struct trial {
	struct story story;
	struct standing_query *standing;
	struct question question;
	bool is_named[STORY_LIBRARIES];
};

static struct session *session_of(const struct trial *trial)
{
	return trial->story.synthetic->session;
}

static void begin_trial(struct trial *trial, struct synthetic *synthetic, uint64_t seed)
{
	*trial = (struct trial){ .story = { synthetic, .seed = seed } };
	/* It never exits, so a library keeps the name that it is given. */
	synthetic_process(synthetic, KEEPER_PID, "keeper", STORY_LIBRARIES);
	story_tell(&trial->story, 3 * SLICE_LENGTH);
	trial->question = (struct question){ .event = synthetic_query(synthetic, 0, ALL_TIME).event,
					     .filter = &synthetic->filter,
					     .keys = KEY_BIT(SORT_DSO),
					     .window.live_length = 4 * SLICE_LENGTH,
					     .text_keys = KEY_BIT(SORT_SYM) };
	assert_ok(standing_new(&synthetic->workspace, &trial->standing));
}

static void end_trial(struct trial *trial)
{
	standing_free(trial->standing);
	assert_int_equal(session_of(trial)->history.pinned_bytes, 0);
	story_deinit(&trial->story);
}

static uint64_t pick(struct trial *trial, uint64_t limit)
{
	return random_below(&trial->story.seed, limit);
}

static void name_library(struct trial *trial, uint32_t library)
{
	struct thread *keeper = machine_find_thread(&session_of(trial)->machine, KEEPER_PID);
	struct binary *binary =
		space_vma_or_hole(&keeper->process->space, slot_address(library)).mapping->binary;
	struct label name = format_label("function%u", library);

	if (trial->is_named[library])
		return;
	trial->is_named[library] = true;
	assert_ok(binary_add_saved_name(
		binary, &(struct saved_name){ .size = LIBRARY_SIZE, .name = name.text }));
	binary_bump_epoch(binary);
}

static struct time_range whole_slices(struct time_range range)
{
	return (struct time_range){ range.from - range.from % SLICE_LENGTH,
				    ROUND_UP(range.to + 1, SLICE_LENGTH) };
}

/* The newest slices, which no eviction has reached. */
static struct time_range recent_window(struct trial *trial)
{
	uint64_t end = history_range(&session_of(trial)->history).to;

	return (struct time_range){ saturating_sub(end, (1 + pick(trial, 3)) * SLICE_LENGTH), end };
}

static void change_window(struct trial *trial)
{
	struct window *window = &trial->question.window;
	struct time_range history = history_range(&session_of(trial)->history);

	if (pick(trial, 2))
		*window = (struct window){ .live_length = (1 + pick(trial, 6)) * SLICE_LENGTH };
	else if (pick(trial, 2))
		window_freeze_on(window, recent_window(trial), history);
	else if (!window->is_frozen)
		*window = (struct window){ standing_answer(trial->standing)->range,
					   .is_frozen = true };
}

static void change_something(struct trial *trial)
{
	const uint32_t optional = KEY_BIT(SORT_COMM) | KEY_BIT(SORT_TID) | KEY_BIT(SORT_SYM);
	struct question *question = &trial->question;

	switch (pick(trial, 8)) {
	case 0:
		change_window(trial);
		break;
	case 1:
		zoom_at_random(&trial->story);
		break;
	case 2:
		question->keys = KEY_BIT(SORT_DSO) | (pick(trial, UINT32_MAX) & optional);
		break;
	case 3:
		question->detail = pick(trial, DETAIL_CALLS + 1);
		break;
	case 4:
		question->compares = pick(trial, 2);
		question->baseline = recent_window(trial);
		break;
	case 5:
		snprintf(question->text, sizeof(question->text), "function%u",
			 (unsigned)pick(trial, STORY_LIBRARIES));
		if (pick(trial, 2))
			*question->text = '\0';
		break;
	case 6:
		if (!pick(trial, 3))
			name_library(trial, pick(trial, STORY_LIBRARIES));
		break;
	default:
		tell_more(&trial->story);
	}
}

static void finish_work(struct trial *trial)
{
	while (standing_is_busy(trial->standing))
		assert_ok(standing_step(trial->standing, 0));
}

static void catch_up(struct trial *trial)
{
	uint64_t epoch;

	/* Counting asks for names, and their arrival calls for another count. */
	do {
		epoch = workspace_epoch(&trial->story.synthetic->workspace);
		finish_work(trial);
		assert_ok(standing_refresh(trial->standing));
		finish_work(trial);
		assert_ok(workspace_settle(&trial->story.synthetic->workspace));
	} while (epoch != workspace_epoch(&trial->story.synthetic->workspace));
}

static void assert_profile(struct trial *trial, const struct profile *profile,
			   struct time_range range)
{
	struct query query = synthetic_query(trial->story.synthetic, trial->question.keys, range);

	assert_recount(&trial->story, &query, profile);
	vector_for_each(row, &profile->rows) {
		if (row->site == NO_SITE || !row->samples || !(query.keys & KEY_BIT(SORT_SYM)))
			continue;

		uint32_t library = library_of(profile, row);
		const char *symbol = row_label(profile, row)->symbol->text;

		if (trial->is_named[library])
			assert_string_equal(symbol, format_label("function%u", library).text);
		else
			assert_memory_equal(symbol, "[unknown", strlen("[unknown"));
	}
}

static void assert_timeline(struct trial *trial, const struct timeline *timeline)
{
	const char *text = trial->question.text;
	struct query query = synthetic_query(trial->story.synthetic, 0, recent_window(trial));
	uint64_t expected = 0;

	query.range = whole_slices(query.range);
	vector_for_each(sample, &trial->story.samples) {
		uint32_t leaf = sample->libraries[0];

		if (is_in_view(&query, sample) &&
		    (!*text || (leaf == story_number(text) && trial->is_named[leaf])))
			expected += sample->period;
	}
	assert_int_equal(timeline_sum(timeline, query.range), expected);
}

static void assert_answer(struct trial *trial)
{
	const struct question *question = &trial->question;
	const struct answer *answer = standing_answer(trial->standing);
	struct window window = question->window;

	window_follow(&window, history_range(&session_of(trial)->history));
	assert_true(standing_has_answer(trial->standing));
	assert_int_equal(answer->range.from, window.range.from);
	assert_int_equal(answer->range.to, window.range.to);
	assert_true(answer->profile.has_totals || question->detail == DETAIL_SELF);
	assert_true(profile_has_calls(&answer->profile) || question->detail != DETAIL_CALLS);
	assert_profile(trial, &answer->profile, answer->range);
	if (question->compares)
		assert_profile(trial, &answer->baseline, question->baseline);
	assert_timeline(trial, &answer->timeline);
}

static void any_sequence_of_changes_equals_a_recount(void **state)
{
	AUTO(end_trial) struct trial trial;

	begin_trial(&trial, *state, 11);
	assert_ok(standing_ask(trial.standing, &trial.question));
	for (int round = 0; round < ROUNDS; round++) {
		/* Changes also come in the middle of the work that earlier ones have caused. */
		for (uint64_t changes = 1 + pick(&trial, 4); changes--;) {
			change_something(&trial);
			assert_ok(standing_ask(trial.standing, &trial.question));
			if (pick(&trial, 2))
				assert_ok(standing_refresh(trial.standing));
			for (uint64_t steps = pick(&trial, 4); steps--;)
				assert_ok(standing_step(trial.standing, 0));
		}
		catch_up(&trial);
		assert_answer(&trial);
		tell_more(&trial.story);
	}
	assert_true(history_range(&session_of(&trial)->history).from > 0);
}

static void the_same_question_costs_nothing(void **state)
{
	AUTO(end_trial) struct trial trial;

	begin_trial(&trial, *state, 12);
	assert_ok(standing_ask(trial.standing, &trial.question));
	catch_up(&trial);

	uint64_t serial = standing_answer(trial.standing)->serial;

	assert_int_equal(standing_refresh_time(trial.standing, SLICE_LENGTH, false), UINT64_MAX);
	tell_more(&trial.story);
	assert_ok(standing_ask(trial.standing, &trial.question));
	assert_false(standing_is_busy(trial.standing));
	assert_int_equal(standing_answer(trial.standing)->serial, serial);
	assert_int_not_equal(standing_refresh_time(trial.standing, SLICE_LENGTH, false),
			     UINT64_MAX);
}

static void the_old_answer_stays_until_a_refresh_is_whole(void **state)
{
	AUTO(end_trial) struct trial trial;

	begin_trial(&trial, *state, 13);
	trial.question.keys |= KEY_BIT(SORT_SYM);
	assert_ok(standing_ask(trial.standing, &trial.question));
	catch_up(&trial);

	uint64_t period = standing_answer(trial.standing)->profile.period;

	name_library(&trial, 0);
	tell_more(&trial.story);
	assert_ok(standing_refresh(trial.standing));
	assert_true(standing_is_busy(trial.standing));
	assert_true(standing_has_answer(trial.standing));
	assert_int_equal(standing_answer(trial.standing)->profile.period, period);
	catch_up(&trial);
	assert_answer(&trial);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(any_sequence_of_changes_equals_a_recount),
		synthetic_test(the_same_question_costs_nothing),
		synthetic_test(the_old_answer_stays_until_a_refresh_is_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
