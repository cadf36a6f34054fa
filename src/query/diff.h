/* What changed between two profiles that were made with the same keys, in one workspace. */
#pragma once

#include "query/beginnings.h"

struct change {
	const struct row *before, *after; /* one may be NULL */
	double share_before, share_after; /* in percent, of self or of the total */
	double cpus_before, cpus_after;
	enum beginning_kind begins; /* only among totals */
	double importance;	    /* of that */
};

enum ranking {
	RANK_BY_SHIFT,	 /* the largest change of share first, up or down */
	RANK_BY_GROWTH,	 /* in CPUs where both tell, else in share; what shrank comes last */
	RANK_BY_DECLINE, /* the reverse of that */
};

struct diff {
	const struct profile *before, *after;
	bool has_cpus, is_of_totals;
	size_t beginnings; /* how many of the first changes are */
	VECTOR(struct change) changes;
};

MUST_CHECK struct error *diff_init(struct diff *diff, const struct profile *before,
				   const struct profile *after, enum ranking ranking);
/*
 * Compares totals, for which both profiles need their calls. The rows where a change begins come
 * first: those in the direction of the ranking, and then by importance. The rest are ranked by
 * share alone, since the CPUs of main grow with any change.
 */
MUST_CHECK struct error *diff_init_totals(struct diff *diff, const struct profile *before,
					  const struct profile *after, enum ranking ranking);
/* The same with the rows in no order, and with no search for where changes begin. */
MUST_CHECK struct error *diff_pair_totals(struct diff *diff, const struct profile *before,
					  const struct profile *after);
void diff_deinit(struct diff *diff);

struct event_pair {
	struct event_choice of[SIDES];
};

typedef VECTOR(struct event_pair) event_pairs;

/*
 * Gives at least one pair: the queries' event, or else each that has samples on both sides, or else
 * the first of each side. The sessions of the second query must follow the first's in one array.
 */
MUST_CHECK struct error *choose_compared_events(const struct query sides[2], event_pairs *pairs);

static inline const struct profile *change_profile(const struct diff *diff,
						   const struct change *change)
{
	return change->after ? diff->after : diff->before;
}

static inline const struct row *change_row(const struct change *change)
{
	return change->after ?: change->before;
}
