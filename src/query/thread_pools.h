/*
 * Threads whose names differ only in their numbers are taken for a pool, and can share rows under
 * the pattern of their names; see base/lookalike.h. A thread that is its process's main thread, or
 * has its process's name, is in no pool.
 *
 * The patterns are part of the filter. So all the scans behind one screen name a thread alike,
 * whatever their windows and keys, and each finds the rows of the others.
 */
#pragma once

#include "query/query.h"

/* The threads of any further pools keep their names. */
#define MAX_THREAD_POOLS 256

/* Adds the pools that have samples in @sessions to @patterns. Those that it has only get wider. */
MUST_CHECK struct error *thread_pools_find(text_vector *patterns, struct session *const *sessions,
					   size_t count);
/* Whether @comm has this name, or is in a pool that has this pattern. */
bool comm_goes_by(const struct comm *comm, const char *name);
/* Gives the pattern that stands for @comm in the rows of @query, or NULL if its name stays whole.
 */
const char *thread_pool_of(const struct query *query, const struct comm *comm);
