/* What changed between two profiles that were made with the same keys, in one workspace. */
#pragma once

#include "query/profile.h"

struct change {
	const struct row *before, *after; /* one may be NULL */
	double share_before, share_after; /* self, in percent */
	double cpus_before, cpus_after;
};

enum ranking {
	RANK_BY_SHIFT,	/* the largest change of share first, up or down */
	RANK_BY_GROWTH, /* in CPUs where both tell, else in share; what shrank comes last */
};

struct diff {
	const struct profile *before, *after;
	bool has_cpus;
	VECTOR(struct change) changes;
};

MUST_CHECK struct error *diff_init(struct diff *diff, const struct profile *before,
				   const struct profile *after, enum ranking ranking);
void diff_deinit(struct diff *diff);

static inline const struct profile *change_profile(const struct diff *diff,
						   const struct change *change)
{
	return change->after ? diff->after : diff->before;
}

static inline const struct row *change_row(const struct change *change)
{
	return change->after ?: change->before;
}
