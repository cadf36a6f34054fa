#include "query/diff.h"

#include <math.h>

struct pairing_key {
	struct group group;
	struct label_key label;
};

/* @pairs numbers the keys in the order of diff->changes. */
static struct error *add_side(struct diff *diff, struct table *pairs, bool is_after)
{
	const struct profile *profile = is_after ? diff->after : diff->before;
	uint32_t number;

	vector_for_each(row, &profile->rows) {
		uint64_t period = diff->is_of_totals ? row->total : row->self;

		if (row->is_hidden || (!row->samples && !period))
			continue;
		TRY(table_intern(
			pairs,
			&(struct pairing_key){ *row_group(profile, row), *row_label(profile, row) },
			&number));
		if (number == diff->changes.count)
			TRY(vector_push(&diff->changes, (struct change){}));

		struct change *change = &diff->changes.items[number];

		*(is_after ? &change->after : &change->before) = row;
		*(is_after ? &change->share_after : &change->share_before) =
			percent(period, profile->period);
		*(is_after ? &change->cpus_after : &change->cpus_before) =
			usage_cpus(&profile->usage, period);
	}
	return NULL;
}

struct ranker {
	const struct diff *diff;
	enum ranking ranking;
};

static double score(const struct ranker *ranker, const struct change *change)
{
	double growth = change->share_after - change->share_before;

	if (ranker->ranking == RANK_BY_SHIFT)
		return fabs(growth) + (growth > 0 ? 1e-9 : 0);
	if (ranker->diff->has_cpus && !ranker->diff->is_of_totals)
		growth = change->cpus_after - change->cpus_before;
	return ranker->ranking == RANK_BY_DECLINE ? -growth : growth;
}

/* Whether a change begins there, in the direction that the ranking asks for. */
static bool leads(const struct ranker *ranker, const struct change *change)
{
	if (!change->begins || ranker->ranking == RANK_BY_SHIFT)
		return change->begins;
	return beginning_is_growth(change->begins) == (ranker->ranking == RANK_BY_GROWTH);
}

static int compare_changes(const void *left, const void *right, void *context)
{
	const struct ranker *ranker = context;
	const struct change *a = left, *b = right;
	double first = score(ranker, a), second = score(ranker, b);

	if (leads(ranker, a) != leads(ranker, b))
		return COMPARE(leads(ranker, b), leads(ranker, a));
	if (a->importance != b->importance)
		return COMPARE(b->importance, a->importance);
	if (first != second)
		return COMPARE(second, first);
	/* Of a chain of calls with one total, the function that does the work tells the most. */
	if (ranker->diff->is_of_totals && change_row(a)->self != change_row(b)->self)
		return COMPARE(change_row(b)->self, change_row(a)->self);
	return row_compare_keys(change_profile(ranker->diff, a), change_row(a),
				change_profile(ranker->diff, b), change_row(b));
}

static struct error *pair_rows(struct diff *diff, const struct profile *before,
			       const struct profile *after, bool is_of_totals)
{
	AUTO(table_deinit) struct table pairs = TABLE_OF(struct pairing_key, struct pairing_key);

	*diff = (struct diff){ before, after,
			       .has_cpus = usage_is_known(&before->usage) &&
					   usage_is_known(&after->usage),
			       .is_of_totals = is_of_totals };
	TRY(add_side(diff, &pairs, false));
	return add_side(diff, &pairs, true);
}

static void rank(struct diff *diff, enum ranking ranking)
{
	if (diff->changes.count)
		qsort_r(diff->changes.items, diff->changes.count, sizeof(struct change),
			compare_changes, &(struct ranker){ diff, ranking });
}

struct error *diff_init(struct diff *diff, const struct profile *before,
			const struct profile *after, enum ranking ranking)
{
	TRY(pair_rows(diff, before, after, false));
	rank(diff, ranking);
	return NULL;
}

struct error *diff_pair_totals(struct diff *diff, const struct profile *before,
			       const struct profile *after)
{
	return pair_rows(diff, before, after, true);
}

struct error *diff_init_totals(struct diff *diff, const struct profile *before,
			       const struct profile *after, enum ranking ranking)
{
	AUTO_VECTOR beginning_vector beginnings = {};
	AUTO(map_deinit) struct map by_identity = {};

	TRY(diff_pair_totals(diff, before, after));
	TRY(find_beginnings(before, after, &beginnings));
	vector_for_each(beginning, &beginnings)
		TRY(map_set_pointer(&by_identity, beginning->identity, beginning));
	vector_for_each(change, &diff->changes) {
		const struct beginning *beginning =
			map_get_pointer(&by_identity, change_row(change)->identity);

		if (!beginning)
			continue;
		change->begins = beginning->kind;
		change->importance = beginning->importance;
		diff->beginnings++;
	}
	rank(diff, ranking);
	return NULL;
}

void diff_deinit(struct diff *diff)
{
	vector_free(&diff->changes);
}

struct error *choose_compared_events(const struct query sides[2], event_pairs *pairs)
{
	AUTO_VECTOR event_choices events = {};
	struct event_pair firsts = {};

	/* Wall time is no event of any session, but is made of two. */
	if (sides->event.event == &wall_event)
		return vector_push(pairs, (struct event_pair){ { sides->event, sides->event } });
	TRY(events_of_sessions(sides->sessions, sides[0].session_count + sides[1].session_count,
			       &events));
	vector_for_each(event, &events) {
		size_t having = 0;

		if (sides->event.event && sides->event.event != event->event)
			continue;
		for (enum side side = 0; side < SIDES; side++) {
			if (!event_has_samples(sides[side].sessions, sides[side].session_count,
					       *event))
				continue;
			if (!firsts.of[side].event)
				firsts.of[side] = *event;
			having++;
		}
		if (having == SIDES)
			TRY(vector_push(pairs, (struct event_pair){ { *event, *event } }));
	}
	if (pairs->count)
		return NULL;
	/* Shares of cycles on one host and of cpu-clock on another are still worth comparing. */
	for (enum side side = 0; side < SIDES; side++)
		if (!firsts.of[side].event)
			return error_new("%s has no samples to compare",
					 session_name(*sides[side].sessions));
	return vector_push(pairs, firsts);
}
