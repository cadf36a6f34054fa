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
		if (row->is_hidden || !row->samples)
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
			percent(row->self, profile->period);
		*(is_after ? &change->cpus_after : &change->cpus_before) =
			usage_cpus(&profile->usage, row->self);
	}
	return NULL;
}

struct ranker {
	const struct diff *diff;
	enum ranking ranking;
};

static double score(const struct ranker *ranker, const struct change *change)
{
	double shift = change->share_after - change->share_before;

	if (ranker->ranking == RANK_BY_SHIFT)
		return fabs(shift) + (shift > 0 ? 1e-9 : 0);
	return ranker->diff->has_cpus ? change->cpus_after - change->cpus_before : shift;
}

static int compare_changes(const void *left, const void *right, void *context)
{
	const struct ranker *ranker = context;
	const struct change *a = left, *b = right;
	double first = score(ranker, a), second = score(ranker, b);

	return COMPARE(second, first)
		       ?: row_compare_keys(change_profile(ranker->diff, a), change_row(a),
					   change_profile(ranker->diff, b), change_row(b));
}

struct error *diff_init(struct diff *diff, const struct profile *before,
			const struct profile *after, enum ranking ranking)
{
	AUTO(table_deinit) struct table pairs = TABLE_OF(struct pairing_key, struct pairing_key);

	*diff = (struct diff){ before, after,
			       .has_cpus = usage_is_known(&before->usage) &&
					   usage_is_known(&after->usage) };
	TRY(add_side(diff, &pairs, false));
	TRY(add_side(diff, &pairs, true));
	if (diff->changes.count)
		qsort_r(diff->changes.items, diff->changes.count, sizeof(struct change),
			compare_changes, &(struct ranker){ diff, ranking });
	return NULL;
}

void diff_deinit(struct diff *diff)
{
	vector_free(&diff->changes);
}
