/*
 * One time axis for several files. Recordings of one boot line up by their clock, or with an
 * archive by the wall clock, and a sample that two of them hold counts once. Those of different
 * hosts or boots each begin at 0.
 */
#pragma once

#include "session/session.h"

/* Call once, after the files have been loaded and before any query. */
MUST_CHECK struct error *sessions_line_up(struct session *const *sessions, size_t count);

/* From the earliest time that some session has to the latest. */
struct time_range sessions_range(struct session *const *sessions, size_t count);
/* How much of @range some session recorded, and still has. */
uint64_t sessions_coverage(struct session *const *sessions, size_t count, struct time_range range);
/* How much of @range counts in one session. Only its gaps and pauses may make a difference. */
typedef uint64_t coverage_function(const struct session *session, struct time_range range,
				   const void *context);
/* How much of @range counts in some session. */
uint64_t sessions_coverage_by(struct session *const *sessions, size_t count,
			      struct time_range range, coverage_function *coverage,
			      const void *context);
/* A time on the axis by the wall clock, or 0 unless all the sessions agree on it. */
uint64_t sessions_wall_time(struct session *const *sessions, size_t count, uint64_t time);
/* Finds FROM,TO, as base/when.h reads it, within what the sessions have recorded. */
MUST_CHECK struct error *sessions_find_wall_range(struct session *const *sessions, size_t count,
						  const char *text, struct time_range *wall);
/* What the session has of that range, on its axis. */
struct time_range session_range_of_wall(const struct session *session, struct time_range wall);
/* The same for several that share an axis. */
struct time_range sessions_range_of_wall(struct session *const *sessions, size_t count,
					 struct time_range wall);
/* From the earliest to the latest time of day that the session has. */
struct time_range session_wall_range(const struct session *session);
