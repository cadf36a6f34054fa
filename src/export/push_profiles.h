/* Makes the profiles that Pyroscope takes: one event in each, under names that it can query. */
#pragma once

#include "export/push_series.h"
#include "export/pyroscope.h"

struct push_request {
	const struct extract *extract;
	uint32_t event;
	/*
	 * Above 0 for the one event that is to be the CPU profile: what a period is in nanoseconds.
	 */
	double time_per_period;
	struct time_range times; /* by the wall clock */
};

/* Adds the event's profile to @store, in several parts if one would pass the store's limits. */
MUST_CHECK struct error *push_event(const struct push_request *request, struct series_table *table,
				    struct pyroscope *server, text_vector *notes);
