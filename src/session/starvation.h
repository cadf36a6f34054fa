/* Notices, at next to no cost, that the threads being sampled spend much time on the run queue. */
#pragma once

#include "host/tasks.h"

/* All zeroes is ready. */
struct starvation {
	int32_t pid, tid; /* of the latest sample; the caller sets them */
	int32_t watched_pid, watched_tid;
	struct task_times times;
	uint64_t checked_at;
	bool is_starved;
};

/* Follows one thread for a second at a time. */
void starvation_check(struct starvation *starvation, const struct host *host, uint64_t now);
