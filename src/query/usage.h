/* From samples to CPU time, and what went missing meanwhile. */
#pragma once

#include "query/scan.h"

struct usage {
	uint64_t duration;	/* of the part of the range in which the event was sampled */
	double time_per_period; /* nanoseconds; 0 if the event says nothing about CPU time */
	double missing;	  /* CPU time that went with missing samples, as a part of what was seen */
	bool is_estimate; /* from the number of samples alone, or with many of them missing */
	double busy, kernel; /* CPUs in use by the whole target, and those of them in the kernel */
	uint64_t samples;    /* whatever the filter */
	double sampled_time,
		counted_time; /* of tasks, by a clock's samples and by a counter; or 0 */
	bool counts_occurrences, counts_bytes;
	struct losses losses;
	struct state_times states; /* for waits, where CPUs stand for threads */
};

/* After scan_samples(). */
struct usage scan_usage(const struct scan *scan);
MUST_CHECK struct error *query_usage(const struct query *query, struct usage *usage);

/* Like sessions_coverage(), but without the pauses of the event that stands for CPU time. */
uint64_t sessions_cpu_coverage(struct session *const *sessions, size_t count,
			       struct time_range range);

/* The nanoseconds that one cycle of @event stands for in the source's slices; 0 without samples. */
double time_per_cycle(const struct scan_source *source, uint32_t event, struct time_range range);
/* Nanoseconds between the samples of a clock. */
uint64_t nominal_period(const struct perf_event_attr *clock);
/* A sentence for the user if a clock's samples stand for too little of the CPU time, or else "". */
struct sentence coverage_caveat(const struct perf_event_attr *clock, double sampled_time,
				double counted_time);

static inline bool usage_is_known(const struct usage *usage)
{
	return usage->duration && usage->time_per_period > 0;
}

static inline double usage_cpus(const struct usage *usage, uint64_t period)
{
	return usage->duration ? (double)period * usage->time_per_period * (1 + usage->missing) /
					 (double)usage->duration
			       : 0;
}

/* Of all the samples that there should have been. */
static inline double usage_missing_percent(const struct usage *usage, uint64_t missing)
{
	return percent(missing,
		       usage->samples + usage->states.idle_waits + losses_samples(&usage->losses));
}
