/*
 * When to stop waiting for a job that reads from a target. Only time that its worker spends blocked
 * counts, so a busy machine costs no names. The caller tells the time, and what the worker does.
 */
#pragma once

#include "base/clock.h"

/* A job that has been blocked this long without a break gives up its place among the workers. */
#define JOB_STALL_TIME (100 * MILLISECOND)
/* A job is overdue, and nothing waits for it any more, after either of these. */
#define JOB_OVERDUE_TIME (2 * SECOND)
#define JOB_OVERDUE_TIME_IN_ALL (20 * SECOND)
/*
 * The loop waits for blocked calls this long at a stretch, and for a quarter of its time at most.
 */
#define WAIT_BURST (500 * MILLISECOND)
#define WAIT_SHARE 4
/* A call that computes for longer than this counts as blocked from then on. */
#define CALL_RUNNING_TIME SECOND

struct worker_state {
	bool is_runnable;
	/* This is how often it has blocked, ever; each answer that it gets lets this rise. */
	uint64_t sleeps;
};

struct job_progress {
	uint64_t started_at, checked_at;
	uint64_t sleeps;
	uint64_t silent;  /* for how long it has been blocked without a break */
	uint64_t blocked; /* in all */
};

/* What is left of the loop's time for waiting. */
struct wait_budget {
	uint64_t left, refilled_at;
};

static inline struct job_progress job_progress_new(uint64_t now)
{
	return (struct job_progress){ .started_at = now, .checked_at = now };
}

static inline struct wait_budget wait_budget_new(uint64_t now)
{
	return (struct wait_budget){ .left = WAIT_BURST, .refilled_at = now };
}

void job_progress_update(struct job_progress *progress, uint64_t now, struct worker_state worker);
bool job_is_stalled(const struct job_progress *progress);
bool job_is_overdue(const struct job_progress *progress);
/*
 * Updates the progress of a call that the loop is waiting for, and tells whether to go on waiting.
 */
bool wait_budget_spend(struct wait_budget *budget, struct job_progress *progress, uint64_t now,
		       struct worker_state worker);
