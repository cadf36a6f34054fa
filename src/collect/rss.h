/* Measures the resident memory of a live target's processes. */
#pragma once

#include "collect/collector.h"

extern const struct collector_ops rss_collector;

struct steady_growth {
	int32_t pid; /* It is 0 if no process grows steadily. */
	uint64_t bytes, duration;
};

/* Tells of the process whose resident memory has risen most, among those where that goes on. */
struct steady_growth rss_steady_growth(const struct collectors *all);
