#include "recount.h"

#include <math.h>

#include "testing.h"

struct recount {
	struct {
		uint32_t name, tid, cpu, library;
	} key;
	uint64_t samples, self, total;
	const struct told_sample *counted; /* the last one in the total */
};

bool is_in_view(const struct query *query, const struct told_sample *sample)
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

uint32_t library_of(const struct profile *profile, const struct row *row)
{
	return story_number(row_label(profile, row)->dso->text);
}

void assert_recount(const struct story *story, const struct query *query,
		    const struct profile *profile)
{
	AUTO(table_deinit) struct table rows = TABLE_OF(struct recount, ((struct recount){}).key);
	size_t seen = 0;

	assert_int_equal(profile->period, recount_rows(story, query, &rows));
	vector_for_each(row, &profile->rows) {
		if (row->site == NO_SITE || (!row->samples && !row->total))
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
		if (profile->has_totals)
			assert_int_equal(row->total, expected->total);
		for (size_t i = 0; i < TREND_POINTS; i++)
			trend += row->trend[i];
		assert_true(fabs(trend - (double)row->self) <= 1e-3 * (double)row->self);
		seen += profile->has_totals || row->samples;
	}
	for (uint32_t i = 0; i < rows.count; i++)
		seen -= profile->has_totals || ((struct recount *)table_at(&rows, i))->samples;
	assert_int_equal(seen, 0);
}

void tell_more(struct story *story)
{
	story_tell(story, SLICE_LENGTH);
	session_trim(story->synthetic->session, MIB);
}

void zoom_at_random(struct story *story)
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

struct time_range random_window(struct story *story)
{
	struct time_range all = history_range(&story->synthetic->session->history);
	uint64_t from = all.from + random_below(&story->seed, time_range_length(all));

	return (struct time_range){ from,
				    from + random_below(&story->seed, time_range_length(all)) };
}
