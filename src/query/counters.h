/* What the counters of a session counted during a range. */
#pragma once

#include "base/units.h"
#include "session/session.h"

#define ALL_CPUS UINT32_MAX

struct counter_totals {
	const struct recording *recording;
	uint64_t duration;	     /* that the readings cover; 0 if the range has none */
	uint64_t coverage;	     /* how much of the range was recorded */
	struct counter_value *cells; /* by counter, then by CPU */
};

struct counter_figure {
	double value;	/* scaled up if it was multiplexed */
	double counted; /* the share of the time that it ran: 1 unless it was multiplexed */
	bool is_known;
};

MUST_CHECK struct error *counter_totals_init(struct counter_totals *totals,
					     const struct session *session,
					     struct time_range range);
void counter_totals_deinit(struct counter_totals *totals);

static inline const struct counter_value *counter_cell(const struct counter_totals *totals,
						       size_t counter, uint32_t cpu)
{
	return &totals->cells[counter * totals->recording->cpus_available + cpu];
}

/* For one CPU, or ALL_CPUS. */
struct counter_figure counter_figure(const struct counter_totals *totals, size_t counter,
				     uint32_t wanted);
/* Instructions per cycle, or 0. */
double counter_ipc(const struct counter_totals *totals, uint32_t cpu);
/* Whether any counter was enabled on it. */
bool counter_saw_cpu(const struct counter_totals *totals, uint32_t cpu);

struct counter_text {
	struct label total, rate, remark;
};

struct counter_text counter_text(const struct counter_totals *totals, size_t index, uint32_t cpu);
/* Whether a counter before it shows the same thing, as when a sampled event is also counted. */
bool counter_is_repeat(const struct recording *recording, size_t counter);

/* How many CPUs the target kept busy, if some counter tells. */
bool counted_busy_cpus(const struct session *session, struct time_range range, double *cpus);
