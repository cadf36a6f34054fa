/* Resident memory over time. Shared pages count for each process that has them. */
#pragma once

#include "query/timeline.h"

/* Bytes at the two ends of a range. */
struct memory_use {
	uint64_t before, after;
};

struct process_memory {
	const struct process *process; /* the key */
	const struct comm *comm;       /* It had this name when it came to have the later size. */
	struct memory_use use;
	uint64_t changed_at; /* when it came to have the later size */
};

#define NO_MEMORY_USES TABLE_OF(struct process_memory, const struct process *)

/* Start with NO_MEMORY_USES. Only the query's sessions, range and tasks count. */
MUST_CHECK struct error *memory_by_process(struct table *processes, const struct query *query);
/* All zeroes if it has never been measured. */
struct memory_use memory_of(const struct table *processes, const struct process *process);
struct memory_use memory_of_all(const struct table *processes);

/* Makes the timeline anew. The sum of each step is the KiB of the query's tasks. */
MUST_CHECK struct error *memory_timeline(struct timeline *timeline, const struct query *query);
