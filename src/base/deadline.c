#include "base/deadline.h"

void job_progress_update(struct job_progress *progress, uint64_t now, struct worker_state worker)
{
	uint64_t elapsed = now - progress->checked_at;
	bool has_moved = worker.is_runnable || worker.sleeps != progress->sleeps;

	progress->blocked += worker.is_runnable ? 0 : elapsed;
	progress->silent = has_moved ? 0 : progress->silent + elapsed;
	progress->sleeps = worker.sleeps;
	progress->checked_at = now;
}

bool job_is_stalled(const struct job_progress *progress)
{
	return progress->silent >= JOB_STALL_TIME || job_is_overdue(progress);
}

bool job_is_overdue(const struct job_progress *progress)
{
	return progress->silent >= JOB_OVERDUE_TIME || progress->blocked >= JOB_OVERDUE_TIME_IN_ALL;
}

bool wait_budget_spend(struct wait_budget *budget, struct job_progress *progress, uint64_t now,
		       struct worker_state worker)
{
	uint64_t elapsed = now - progress->checked_at;

	job_progress_update(progress, now, worker);
	if (worker.is_runnable && now - progress->started_at < CALL_RUNNING_TIME)
		return true;
	/* The time of the wait itself earns nothing. */
	budget->left += saturating_sub(now - elapsed, budget->refilled_at) / (WAIT_SHARE - 1);
	budget->left = saturating_sub(MIN(budget->left, WAIT_BURST), elapsed);
	budget->refilled_at = now;
	return budget->left && !job_is_stalled(progress);
}
