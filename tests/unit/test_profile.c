/* Rows, totals, trees and timelines of random windows, against a plain recount of the samples. */
#include "testing.h"

#include "query/timeline.h"
#include "query/tree.h"
#include "recount.h"

#define ROUNDS 60

static void assert_rows(struct story *story, struct profile *profile)
{
	/* The history goes on between the steps. */
	while (!profile->has_totals) {
		assert_ok(profile_advance_calls(profile, 0));
		if (!random_below(&story->seed, 20))
			tell_more(story);
	}
	assert_recount(story, &profile->scan.query, profile);
}

static void running_totals_equal_a_recount(void **state)
{
	AUTO(story_deinit) struct story story = { *state, .seed = 5 };
	const struct history *history = &story.synthetic->session->history;
	struct query query =
		synthetic_query(story.synthetic, KEY_BIT(SORT_DSO) | KEY_BIT(SORT_TID), ALL_TIME);
	AUTO(profile_deinit) struct profile profile;

	assert_ok(profile_init(&profile, &query));
	for (int round = 0; round < 60; round++) {
		scan_unpin(&profile.scan);
		tell_more(&story);

		struct time_range range = history_range(history);

		/* Mostly forward, at times back. */
		range.from =
			saturating_sub(range.to, (4 + random_below(&story.seed, 3)) * SLICE_LENGTH);
		range.to -= round % 7 == 6 ? 2 * SLICE_LENGTH : 0;
		assert_ok(profile_move(&profile, range, true));
		assert_false(profile_has_calls(&profile));
		assert_rows(&story, &profile);
		vector_for_each(row, &profile.rows)
			assert_int_equal(row->is_hidden, !row->total);
	}
}

static void any_window_equals_a_recount(void **state)
{
	const uint32_t optional = KEY_BIT(SORT_COMM) | KEY_BIT(SORT_TID) | KEY_BIT(SORT_CPU);
	AUTO(story_deinit) struct story story = { *state, .seed = 1 };

	for (int round = 0; round < ROUNDS; round++) {
		uint32_t keys = KEY_BIT(SORT_DSO) | (random_next(&story.seed) & optional);

		tell_more(&story);
		zoom_at_random(&story);

		struct query query = synthetic_query(story.synthetic, keys, random_window(&story));

		AUTO(profile_deinit) struct profile profile;

		assert_ok(profile_init(&profile, &query));
		assert_rows(&story, &profile);
		if (round % 4)
			continue;
		/* All that it has seen is evicted, and the ids are taken by others. */
		scan_unpin(&profile.scan);
		for (int i = 0; i < 12; i++) {
			story_tell(&story, SLICE_LENGTH);
			session_trim(story.synthetic->session, 1);
		}
		assert_ok(profile_move(&profile, random_window(&story), false));
		assert_rows(&story, &profile);
	}
	assert_int_equal(story.synthetic->session->history.pinned_bytes, 0);
}

/* Of the samples whose stacks, read from the root or from the leaf, begin with @path. */
static uint64_t period_along(const struct story *story, const uint32_t *path, size_t length,
			     enum direction direction)
{
	uint64_t period = 0;

	vector_for_each(sample, &story->samples) {
		size_t same = 0;

		while (same < MIN(length, sample->depth) &&
		       path[same] == sample->libraries[direction == TO_CALLERS
							       ? same
							       : sample->depth - 1 - same])
			same++;
		period += same == length ? sample->period : 0;
	}
	return period;
}

static void assert_subtree(const struct story *story, struct tree *tree, uint32_t number,
			   uint32_t *path, size_t length)
{
	assert_ok(tree_expand(tree, number));

	struct tree_node node = tree->nodes.items[number];
	uint64_t below = 0;

	assert_int_equal(node.direction == TO_CALLEES ? node.total : node.self,
			 period_along(story, path, length, node.direction));
	assert_int_equal(node.has_children, node.child_count > 0);
	for (uint32_t child = node.first_child; child < node.first_child + node.child_count;
	     child++) {
		assert_true(child == node.first_child ||
			    tree->nodes.items[child].total <= tree->nodes.items[child - 1].total);
		below += tree->nodes.items[child].total;
		path[length] = library_of(tree->profile, tree_row(tree, child));
		assert_subtree(story, tree, child, path, length + 1);
	}
	if (node.direction == TO_CALLEES)
		assert_int_equal(node.self + below, node.total);
	assert_true(below <= node.total);
}

static void trees_equal_a_recount_in_both_directions(void **state)
{
	AUTO(story_deinit) struct story story = { *state, .seed = 2 };
	struct query query = synthetic_query(*state, KEY_BIT(SORT_DSO), ALL_TIME);
	AUTO(profile_deinit) struct profile profile;
	AUTO(tree_deinit) struct tree tree = { .profile = &profile };
	uint32_t path[STORY_DEPTH + 1], node;

	story_tell(&story, 3 * SLICE_LENGTH);
	assert_ok(profile_init_complete(&profile, &query, true));
	assert_ok(tree_add_root(&tree, &node));
	assert_subtree(&story, &tree, node, path, 0);
	for (uint32_t row = 0; row < profile.rows.count; row++) {
		if (profile.rows.items[row].site == NO_SITE)
			continue;
		assert_ok(tree_add_row(&tree, row, TO_CALLEES, &node));
		assert_int_equal(tree.nodes.items[node].total, profile.rows.items[row].total);
		assert_ok(tree_add_row(&tree, row, TO_CALLERS, &node));
		assert_int_equal(tree.nodes.items[node].total, profile.rows.items[row].total);
		path[0] = library_of(&profile, &profile.rows.items[row]);
		assert_subtree(&story, &tree, node, path, 1);
	}
}

static void a_timeline_follows_growth_and_eviction(void **state)
{
	AUTO(story_deinit) struct story story = { *state, .seed = 3 };
	AUTO(timeline_deinit) struct timeline timeline = {};
	struct query query = synthetic_query(*state, 0, ALL_TIME);

	assert_ok(filter_zoom_in(&story.synthetic->filter, SORT_COMM, 0, "task1"));
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t expected = 0;

		story_tell(&story, (1 + round % 3) * SLICE_LENGTH);
		session_trim(story.synthetic->session, MIB);
		assert_ok(timeline_update(&timeline, &query));
		query.range = random_window(&story);
		query.range.from -= query.range.from % SLICE_LENGTH;
		query.range.to = ROUND_UP(query.range.to, SLICE_LENGTH);
		vector_for_each(sample, &story.samples)
			expected += is_in_view(&query, sample) ? sample->period : 0;
		assert_int_equal(timeline_sum(&timeline, query.range), expected);
	}
	assert_true(timeline.range.from > 0);
	assert_true(timeline.points.count <= time_range_length(timeline.range) / SLICE_LENGTH);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		synthetic_test(any_window_equals_a_recount),
		synthetic_test(running_totals_equal_a_recount),
		synthetic_test(trees_equal_a_recount_in_both_directions),
		synthetic_test(a_timeline_follows_growth_and_eviction),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
