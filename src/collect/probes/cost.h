/* What probes cost a process, and whether that is more than it may pay. */
#pragma once

#include "bpf/probes.h"

/* A process may pay its budget for this long at once, and must then have saved up again. */
#define BUDGET_PERIOD (100 * MILLISECOND)

/* These are the nanoseconds of one hit. */
struct hit_costs {
	uint64_t emulated, stepped;
};

/* Probes ptop itself for a few milliseconds, with the last slot of the counts. */
MUST_CHECK struct error *measure_hit_costs(struct probes *probes, struct hit_costs *costs);

/* What one process did in a stretch of time. All but the calls are nanoseconds. */
struct probe_use {
	uint64_t elapsed, cpu_time, cost, calls;
};

static inline void probe_use_add(struct probe_use *sum, struct probe_use use)
{
	sum->elapsed += use.elapsed;
	sum->cpu_time += use.cpu_time;
	sum->cost += use.cost;
	sum->calls += use.calls;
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

/*
 * Adds to @debt, which begins at 0, what the process has paid beyond @budget, a share of its time.
 * Returns whether that is now too much.
 */
static inline bool exceeds_budget(double *debt, double budget, struct probe_use use)
{
	double time = (double)probe_use_time(use), cpus = time / (double)MAX(use.elapsed, 1);

	*debt = MAX(*debt + (double)use.cost - budget * time, 0);
	return *debt > budget * BUDGET_PERIOD * cpus / 2;
}
