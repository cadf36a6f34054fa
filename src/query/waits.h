/* What a profile of waits knows beside its rows' times. */
#pragma once

#include "query/scan.h"

/* The value of some fact that has the most time in a row. Its text lasts as long as the scan. */
struct leading_text {
	const char *text; /* This is NULL if no wait of the row has the fact. */
	uint64_t period;
	uint32_t others;			   /* So many other values are there. */
	uint64_t period_of_others, period_without; /* The latter is of waits that lack the fact. */
};

/* Whether it has more than half of the row's time. */
static inline bool leading_text_has_most(struct leading_text leader)
{
	return leader.period > leader.period_of_others + leader.period_without;
}

/* Whether all the values together have. */
static inline bool leading_text_is_usual(struct leading_text leader)
{
	return leader.period + leader.period_of_others > leader.period_without;
}

struct row_waits {
	struct leading_text resource, chain;
	uint64_t longest;		  /* of the part of each that is in the range */
	uint64_t by_kind[WAIT_KINDS + 1]; /* the last is running */
};

/* All zeroes is empty. */
struct wait_tally {
	VECTOR(struct row_waits) rows;
	struct map periods; /* These are by a hash of a row and a text. */
};

void wait_tally_deinit(struct wait_tally *tally);
MUST_CHECK struct error *wait_tally_add(struct wait_tally *tally, uint32_t row,
					const struct scanned *scanned);
/* All zeroes for a row without samples of its own. */
struct row_waits wait_tally_of(const struct wait_tally *tally, uint32_t row);

/*
 * Adds the period of what was scanned to the @count cells that divide @range equally, each with the
 * part that falls into it. The cells lie @stride floats apart.
 */
void spread_over_cells(const struct scanned *scanned, struct time_range range, float *cells,
		       size_t count, size_t stride);

#define STATE_CELLS 12

/* These tell the state of sleeping apart, and go on from enum thread_state. */
enum { SLEEPS_ON_LOCK = THREAD_STATES, SLEEPS_ON_TIMER, SLEEPS_ON_INPUT, FINE_STATES };

/* How each thread has spent equal parts of a range. */
struct thread_states {
	uint64_t thread;		       /* its address */
	float cells[STATE_CELLS][FINE_STATES]; /* from 0 to 1 */
};

#define NO_THREAD_STATES TABLE_OF(struct thread_states, uint64_t)

/* Start with NO_THREAD_STATES. Of the query, only the sessions and the range count. */
MUST_CHECK struct error *thread_states_count(struct table *threads, const struct query *query);
