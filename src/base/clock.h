/* Time is nanoseconds in a uint64_t throughout. */
#pragma once

#include <time.h>

#include "base/macros.h"

#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND ((uint64_t)1000000)
#define SECOND ((uint64_t)1000000000)
#define HOUR (3600 * SECOND)
#define DAY (24 * HOUR)

/* From @from, up to but not including @to. */
struct time_range {
	uint64_t from, to;
};

#define ALL_TIME ((struct time_range){ 0, UINT64_MAX })

static inline bool time_range_is_all(struct time_range range)
{
	return !range.from && range.to == UINT64_MAX;
}

static inline uint64_t time_range_length(struct time_range range)
{
	return saturating_sub(range.to, range.from);
}

static inline struct time_range time_range_overlap(struct time_range a, struct time_range b)
{
	return (struct time_range){ MAX(a.from, b.from), MIN(a.to, b.to) };
}

/* The shortest range that has both. An empty one adds nothing. */
static inline struct time_range time_range_union(struct time_range a, struct time_range b)
{
	if (!time_range_length(a) || !time_range_length(b))
		return time_range_length(b) ? b : a;
	return (struct time_range){ MIN(a.from, b.from), MAX(a.to, b.to) };
}

static inline uint64_t timespec_nanoseconds(struct timespec time)
{
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static inline struct timespec timespec_of(uint64_t time)
{
	return (struct timespec){ .tv_sec = (time_t)(time / SECOND),
				  .tv_nsec = (long)(time % SECOND) };
}

static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return timespec_nanoseconds(time);
}

static inline uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

/* The timeout for a wait that is to end at @deadline. One that never comes gives an hour. */
static inline struct timespec timeout_until(uint64_t deadline)
{
	return timespec_of(MIN(saturating_sub(deadline, clock_now()), HOUR));
}

static inline double to_seconds(uint64_t nanoseconds)
{
	return (double)nanoseconds / (double)SECOND;
}

/* These two are for sorting: nanoseconds, and ranges by where they begin. */
static inline int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static inline int compare_range_starts(const void *a, const void *b)
{
	return COMPARE(((const struct time_range *)a)->from, ((const struct time_range *)b)->from);
}
