/*
 * Finds the functions where a change between two profiles begins, as opposed to their callers and
 * callees, whose totals only follow. beginnings.c explains the rule.
 */
#pragma once

#include "query/profile.h"

enum side { BEFORE, AFTER, SIDES };

enum beginning_kind { BEGINS_ELSEWHERE, BEGINS_GREW, BEGINS_NEW, BEGINS_SHRANK, BEGINS_GONE };

struct beginning {
	uint64_t identity; /* of its rows */
	enum beginning_kind kind;
	double importance; /* It is positive, and only good for ranking. */
};

typedef VECTOR(struct beginning) beginning_vector;

/*
 * Appends them in no order. Both profiles must have their calls, and be of queries with the same
 * keys that go by name. Sampling noise gives none, and neither does a change of all alike.
 */
MUST_CHECK struct error *find_beginnings(const struct profile *before, const struct profile *after,
					 beginning_vector *beginnings);

/* "grew", "new", "shrank" or "gone"; "" for a change that begins elsewhere. */
const char *beginning_kind_name(enum beginning_kind kind);

static inline bool beginning_is_growth(enum beginning_kind kind)
{
	return kind == BEGINS_GREW || kind == BEGINS_NEW;
}
