/*
 * The tasks that a target consists of, when whole CPUs are sampled on its behalf. The kernel then
 * reports on every task, and this set follows forks the way that inherited events would.
 */
#pragma once

#include "host/host.h"

enum membership {
	MEMBER_WHOLE = 1,   /* with all its threads, and the children that it starts */
	MEMBER_FROM_EXEC,   /* the same, but it is not sampled until it calls exec */
	MEMBER_FOR_THREADS, /* only the threads that were added by themselves are sampled */
};

/* All zeroes is empty. */
struct target_tasks {
	struct map processes; /* by pid: the membership, and the added process that it stems from */
	struct map threads;
	i32_vector departed;  /* members that were gone at the last sweep */
	int32_t last_running; /* the member that was last seen running, or 0 */
	bool seemed_empty;
	uint64_t looked_at;
	/* After the exit of a member, /proc is asked at each poll until then. */
	uint64_t look_until;
	uint64_t began; /* on CLOCK_BOOTTIME */
};

void target_tasks_deinit(struct target_tasks *tasks);
MUST_CHECK struct error *target_tasks_add_process(struct target_tasks *tasks, int32_t pid,
						  enum membership membership);
MUST_CHECK struct error *target_tasks_add_thread(struct target_tasks *tasks, int32_t tid);
bool target_tasks_has(const struct target_tasks *tasks, int32_t pid);
bool target_tasks_has_thread(const struct target_tasks *tasks, int32_t pid, int32_t tid);
/* Whether @pid, which was added, or any process that stems from it is still a member. */
bool target_tasks_has_root(const struct target_tasks *tasks, int32_t pid);

/* Tells whether @record is about the target. It must see every record, in time order. */
MUST_CHECK struct error *target_tasks_admit(struct target_tasks *tasks, const struct record *record,
					    bool *is_admitted);
/* After FORK records were lost: finds in /proc the children that have started since @began. */
MUST_CHECK struct error *target_tasks_recover(struct target_tasks *tasks, const struct host *host);
/* Forgets the members that were gone at the last sweep too, so that their last samples count. */
MUST_CHECK struct error *target_tasks_sweep(struct target_tasks *tasks, const struct host *host);
/*
 * Whether all members have exited. One may have left a child whose FORK record is still waiting, so
 * this must be found twice, with the records taken in between the two calls.
 */
bool target_tasks_has_ended(struct target_tasks *tasks, const struct host *host, uint64_t now);
