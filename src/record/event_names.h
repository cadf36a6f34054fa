/* The generic hardware, software and cache events, by the names that perf gives them. */
#pragma once

#include "base/linux_abi.h"
#include "base/units.h"

struct generic_event {
	struct label name;
	const char *alias; /* or NULL */
	uint32_t type;
	uint64_t config;
};

/* Counts @index up from 0 until this returns false. */
bool generic_event_at(size_t index, struct generic_event *event);
/* Ignores case, and takes singular for plural. */
bool generic_event_find(const char *name, struct generic_event *event);

/* For a file that does not name its events. */
struct label event_name_of(const struct perf_event_attr *attr);
