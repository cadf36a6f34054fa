/* Rows, totals, trees and timelines of random windows, against a plain recount of the samples. */
#include "testing.h"

#include <math.h>

#include "query/timeline.h"
#include "query/tree.h"
#include "story.h"

#define ROUNDS 60

struct recount {
	struct {
		uint32_t name, tid, cpu, library;
	} key;
	uint64_t samples, self, total;
	const struct told_sample *counted; /* the last one in the total */
};

static bool is_in_view(const struct query *query, const struct told_sample *sample)
{
	vector_for_each(zoom, &query->filter->zooms)
		if (zoom->key == SORT_PID ? zoom->id != sample->pid
					  : story_number(zoom->name) !=
						    (zoom->key == SORT_COMM ? sample->name
									    : sample->libraries[0]))
			return false;
	return sample->time >= query->range.from && sample->time < query->range.to;
}

static struct recount recount_key(uint32_t keys, uint32_t name, int32_t tid, uint32_t cpu,
				  uint32_t library)
{
	return (struct recount){ .key = { keys & KEY_BIT(SORT_COMM) ? name : 0,
					  keys & KEY_BIT(SORT_TID) ? (uint32_t)tid : 0,
					  keys & KEY_BIT(SORT_CPU) ? cpu : 0, library } };
}

/* Returns the period in view. */
static uint64_t recount_rows(const struct story *story, const struct query *query,
			     struct table *rows)
{
	uint64_t period = 0;
	uint32_t number;

	vector_for_each(sample, &story->samples) {
		if (!is_in_view(query, sample))
			continue;
		period += sample->period;
		for (size_t i = 0; i < sample->depth; i++) {
			struct recount key = recount_key(query->keys, sample->name, sample->tid,
							 sample->cpu, sample->libraries[i]);

			assert_ok(table_intern(rows, &key, &number));

			struct recount *row = table_at(rows, number);

			row->samples += !i;
			row->self += i ? 0 : sample->period;
			row->total += TAKE_OR(row->counted, sample) == sample ? 0 : sample->period;
		}
	}
	return period;
}

static uint32_t library_of(const struct profile *profile, const struct row *row)
{
	return story_number(row_label(profile, row)->dso->text);
}

static void tell_more(struct story *story)
{
	story_tell(story, SLICE_LENGTH);
	session_trim(story->synthetic->session, MIB);
}

static void assert_rows(struct story *story, struct profile *profile)
{
	AUTO(table_deinit) struct table rows = TABLE_OF(struct recount, ((struct recount){}).key);
	const struct query *query = &profile->scan.query;
	size_t seen = 0;

	/* The history goes on between the steps. */
	while (!profile->has_totals) {
		assert_ok(profile_advance_calls(profile, 0));
		if (!random_below(&story->seed, 20))
			tell_more(story);
	}
	assert_int_equal(profile->period, recount_rows(story, query, &rows));
	vector_for_each(row, &profile->rows) {
		if (row->site == NO_SITE || (row->is_hidden && !row->total))
			continue;

		const struct group *group = row_group(profile, row);
		struct recount key =
			recount_key(query->keys,
				    group->values[SORT_COMM].text
					    ? story_number(group->values[SORT_COMM].text->text)
					    : 0,
				    group->values[SORT_TID].number, group->values[SORT_CPU].number,
				    library_of(profile, row));
		uint32_t number = table_find(&rows, &key);
		double trend = 0;

		assert_int_not_equal(number, TABLE_ABSENT);

		const struct recount *expected = table_at(&rows, number);

		assert_int_equal(row->samples, expected->samples);
		assert_int_equal(row->self, expected->self);
		assert_int_equal(row->total, expected->total);
		for (size_t i = 0; i < TREND_POINTS; i++)
			trend += row->trend[i];
		assert_true(fabs(trend - (double)row->self) <= 1e-3 * (double)row->self);
		seen++;
	}
	assert_int_equal(seen, rows.count);
}

static void zoom_at_random(struct story *story)
{
	struct filter *filter = &story->synthetic->filter;
	const struct told_sample *sample = vector_last(&story->samples);
	static const enum sort_key keys[] = { SORT_PID, SORT_COMM, SORT_DSO };

	while (filter->zooms.count)
		filter_zoom_out(filter);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		struct label name = keys[i] == SORT_DSO
					    ? format_label("lib%u.so", sample->libraries[0])
					    : format_label("task%u", sample->name);

		if (!random_below(&story->seed, 4))
			assert_ok(filter_zoom_in(filter, keys[i], sample->pid, name.text));
	}
}

static struct time_range random_window(struct story *story)
{
	struct time_range all = history_range(&story->synthetic->session->history);
	uint64_t from = all.from + random_below(&story->seed, time_range_length(all));

	return (struct time_range){ from,
				    from + random_below(&story->seed, time_range_length(all)) };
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
		assert_ok(profile_move(&profile, range));
		assert_ok(profile_add_totals(&profile));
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
		assert_ok(profile_move(&profile, random_window(&story)));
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
