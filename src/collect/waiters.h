/*
 * The threads whose waits are followed, for both collectors of waits.
 *
 * /proc is ahead of the records, which may yet tell of the same wait or of code that its stack is
 * in. So what /proc shows has no effect until the records have caught up with it: a wait that is
 * seen there is only pending, and a thread that is missing there has only been noted as leaving.
 */
#pragma once

#include "collect/wait_lookups.h"
#include "collect/waits.h"
#include "host/tasks.h"

/* The screen is this far behind, so that it has most waits that have not ended. */
#define WAIT_LAG (300 * MILLISECOND)

struct waiter {
	struct comm *comm;	 /* It is held, and its thread with it. */
	uint64_t since;		 /* If it is waiting, it began no earlier than this. */
	uint64_t stored_until;	 /* No further wait may begin before this. */
	uint64_t looked_at;	 /* This is 0 before the first look. */
	struct task_times times; /* These are as of that look. */
	uint64_t left_at;	 /* By this time it was no longer the target's, or this is 0. */

	/* It has at most one of these two. */
	struct span pending; /* There is none while its site has no stack. */
	struct open_span *open;
	uint64_t seen_at; /* At this time it was in that wait. */
	uint64_t ran_at;  /* By this time that wait had ended, or this is 0. */
	bool is_stall;

	int64_t owed; /* Without BPF, it has been blocked so long in places that were not seen. */
	uint64_t throttled_time; /* Without BPF, this is one more than its cgroups' at the last
				    look. */
	int fd;			 /* This is kept open for its times, or is -1. */
	uint32_t cpu;
};

struct waiters;

/* What differs between the two collectors. */
struct wait_method {
	bool (*is_due)(const struct waiter *waiter, struct poll_time time);
	/*
	 * Takes the thread's @times as of @time.now. The waiter still has those of its last look.
	 */
	struct error *(*check)(struct waiters *waiters, struct waiter *waiter,
			       struct task_times times, struct poll_time time);
	bool is_proc_only; /* No report will ever tell of a wait. */
};

/* The state of each of the two collectors begins with this. */
struct waiters {
	struct collector collector;
	const struct wait_method *method;
	VECTOR(struct waiter) list;
	struct wait_lookups lookups;
	struct map index_by_tid; /* The values are one more than the index. */
	size_t next_to_check, kept_fd_limit;
	uint64_t began, known;
	uint64_t longest_stall; /* This is of those that have ended since it was last asked for. */
	uint64_t cgroup_listed_at[2], next_cgroup_listing; /* The latest listing comes first. */
};

static inline struct waiters *waiters_of(const struct collector *collector)
{
	return CONTAINER_OF(collector, struct waiters, collector);
}

MUST_CHECK struct error *waiters_start(struct collector *collector,
				       const struct wait_method *method);
/* Checks those that are due, until @deadline. The next call goes on where this one has stopped. */
MUST_CHECK struct error *waiters_check(struct waiters *waiters, struct poll_time time,
				       uint64_t deadline);

/* These are operations of both collectors. */
MUST_CHECK struct error *waiters_on_task(struct collector *collector, const struct record *record);
MUST_CHECK struct error *waiters_on_sample(struct collector *collector, struct live_sample *sample);
uint64_t waiters_complete_until(const struct collector *collector, uint64_t known);
MUST_CHECK struct error *waiters_finish(struct collector *collector, uint64_t now);
void waiters_stop(struct collector *collector);

/* Gives NULL for a thread that is not followed. Adding or removing one moves the others. */
struct waiter *waiters_find(const struct waiters *waiters, int32_t tid);

/* Makes a wait from @from pending if the thread is blocked, or is runnable and @is_starved. */
MUST_CHECK struct error *waiter_look(struct waiters *waiters, struct waiter *waiter, uint64_t from,
				     bool is_starved);
/* These three do nothing unless the waiter has such a wait. */
MUST_CHECK struct error *waiter_open_pending(struct waiters *waiters, struct waiter *waiter);
void waiter_drop_pending(struct waiters *waiters, struct waiter *waiter);
/* Ends the open wait at @time, or at ran_at if that is earlier. */
MUST_CHECK struct error *waiter_close(struct waiters *waiters, struct waiter *waiter,
				      uint64_t time);
void waiters_note_stall(struct waiters *waiters, struct time_range stall);

/* Starts the collector without BPF for @event. It consumes @reason, which tells why. */
MUST_CHECK struct error *proc_waits_start(struct collectors *all, uint32_t event,
					  struct error *reason);
