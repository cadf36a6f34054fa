/*
 * Makes sums, by reading into a session of its own and writing that. So they say just what the
 * samples would, and any thread may make them.
 */
#pragma once

#include <stdatomic.h>

#include "archive/sums.h"
#include "session/source.h"

struct summing {
	struct time_range ranges[VIEW_RANGES]; /* that are wanted, by the wall clock */
	bool keeps_cpus, leaves_only;
	const atomic_bool *is_cancelled; /* It may be NULL. */
};

/*
 * Sums up the samples of a segment. It fails at damage, but @sums then has what lies before that,
 * if it has a head. @sound_until is set to where that ends.
 */
MUST_CHECK struct error *sum_samples(struct sums *sums, struct cursor file,
				     const struct summing *summing, uint64_t *sound_until);
/* Adds up the sums of @count segments, which must follow each other in one run of a recorder. */
MUST_CHECK struct error *sum_sums(struct sums *sums, const struct sums *parts, size_t count);
