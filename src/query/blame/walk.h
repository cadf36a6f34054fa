/* The state of following some waits, for the files that do so. */
#pragma once

#include "query/blame/claims.h"

struct walk {
	struct tracks tracks;
	struct causes causes;
	double time_per_period; /* This makes nanoseconds of a sample's period. */

	/* A round turns the first into the second, that into the third, and that into the first. */
	claim_vector on_waits, on_locks, on_tracks;
};

/* follow.c: from a wait to the thread, the CPU or the lock that it was waiting for. */

MUST_CHECK struct error *follow_wait(struct walk *walk, const struct claim *claim);
/* This is a claims_visitor. */
MUST_CHECK struct error *follow_lock(void *walk, const claim_vector *claims);

/* activity.c: from a thread, a CPU or a process to its waits and samples. */

/* This is a claims_visitor. */
MUST_CHECK struct error *find_activity(void *walk, const claim_vector *claims);
