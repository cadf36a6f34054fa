/* What probes cost a process, and whether that is more than it may pay. */
#pragma once

#include "bpf/probes.h"

/* The budget holds for each stretch of this length, which is remembered in so many parts. */
#define BUDGET_PERIOD (100 * MILLISECOND)
#define BUDGET_PARTS 10

/* These are the nanoseconds of one hit. */
struct hit_costs {
	uint64_t emulated, stepped;
};

/* Probes ptop itself for a few milliseconds, with the last slot of the counts. */
MUST_CHECK struct error *measure_hit_costs(struct probes *probes, struct hit_costs *costs);

/* What one process did in a stretch of time. All but the calls and hits are nanoseconds. */
struct probe_use {
	uint64_t elapsed, cpu_time, cost, calls, hits;
};

static inline void probe_use_add(struct probe_use *sum, struct probe_use use)
{
	sum->elapsed += use.elapsed;
	sum->cpu_time += use.cpu_time;
	sum->cost += use.cost;
	sum->calls += use.calls;
	sum->hits += use.hits;
}

/* A cost is measured against one CPU, or against all those that the process keeps busy. */
static inline uint64_t probe_use_time(struct probe_use use)
{
	return MAX(MAX(use.elapsed, use.cpu_time), 1);
}

static inline double probe_use_share(struct probe_use use)
{
	return (double)use.cost / (double)probe_use_time(use);
}

/* The cost of a hit errs on the high side, but a process cannot pay more than all its time. */
static inline double probe_use_paid_share(struct probe_use use)
{
	return MIN(probe_use_share(use), 1);
}

/* All zeroes is a process that has paid nothing. */
struct recent_use {
	struct probe_use parts[BUDGET_PARTS]; /* the latest first */
};

void recent_use_add(struct recent_use *recent, struct probe_use use);
/* It covers one period, or less while the process has not been probed for so long. */
struct probe_use use_in_last_period(const struct recent_use *recent);
/* Whether the process has paid more than @budget, a share of its time, in the last period. */
bool exceeds_budget(const struct recent_use *recent, double budget);
