/*
 * A branch of the tree of calls, as the names of its steps: a group, then frames from the
 * outermost. Being only text, it means the same in any query. Without steps, it
 * is the whole.
 */
#pragma once

#include "query/profile.h"

/* Adds the step down to @row, and before a first step that is a frame, the only group. */
MUST_CHECK struct error *branch_add_step(text_vector *branch, const struct profile *profile,
					 const struct row *row);

/* Tests the samples of one source. Start with all zeroes but the branch. */
struct branch_test {
	const text_vector *branch;
	struct map verdicts; /* by stack; + 1 */
	u32_vector sites;
	struct buffer name;
};

void branch_test_deinit(struct branch_test *test);
MUST_CHECK struct error *branch_holds(struct branch_test *test, struct scan *scan,
				      const struct scanned *scanned, bool *holds);
