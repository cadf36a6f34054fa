/*
 * Threads for slow jobs. A job runs on a worker with inputs that nothing else changes, and is then
 * finished on the thread that owns the pool, which is the only place where it may touch the model.
 *
 * A target's files and memory may never answer, so the owner never touches them, not even to close
 * a file. It submits a job that has an overdue() function, or makes a call. See base/deadline.h.
 */
#pragma once

#include <stdatomic.h>

#include "base/deadline.h"
#include "base/error.h"

struct job {
	void (*run)(struct job *job);
	/*
	 * Called once, also for a job that was dropped before it ran; but never for one that is
	 * still overdue when the pool is freed. May free the job.
	 */
	void (*finish)(struct job *job);
	/*
	 * Set for a job that reads from a target. The owner calls it once if the job gets no
	 * answers. The job runs on, but is no longer waited for, so it must now let go of the
	 * model.
	 */
	void (*overdue)(struct job *job);
	bool dispensable; /* it may wait long on the network: neither waited for, nor run at exit */

	/* These belong to the pool. */
	struct job *next;
	struct lane *lane;
	struct job *next_watched;
	struct job_progress progress;
	atomic_int status_fd; /* of its worker's status in /proc; JOB_QUEUED before it has one */
	bool is_stalled, is_overdue;
	bool is_awaited; /* the owner is in workers_call(); guarded by the pool's lock */
};

struct workers;

MUST_CHECK struct error *workers_new(struct workers **workers);
/*
 * Drops the dispensable jobs that have not started, abandons the overdue ones, finishes all others.
 */
void workers_free(struct workers *workers);

/* Cannot fail: with no thread to be had, the job runs here and now. */
void workers_submit(struct workers *workers, struct job *job);

/* Readable when workers_collect() has something to do. */
int workers_fd(const struct workers *workers);
/* Finishes the jobs that have run, and tells those that have become overdue. */
void workers_collect(struct workers *workers);
/*
 * Waits until there is something to collect, and collects it. False if no job is to be waited for.
 */
bool workers_wait(struct workers *workers, bool dispensable_too);
/* For a long job to ask, from its thread, whether to give up. */
bool workers_stopping(const struct workers *workers);

/* Part of whatever wants the result of a call even if it comes late. */
struct late_result {
	/*
	 * Called by workers_collect() with the call's data; and before, with NULL, if it is
	 * overdue.
	 */
	void (*take)(struct late_result *late, void *data);
	struct call_job *job; /* not NULL while the result is outstanding */
};

struct worker_call {
	/*
	 * Runs on a copy of @data. It may outlive the caller, so it must use nothing of the
	 * caller's.
	 */
	void (*run)(void *data);
	void *data;
	size_t size;
	/* Frees what is left in the copy of a call that ended late. May be NULL. */
	void (*discard)(void *data);
	/*
	 * What may hang, such as a pid or a device. One late call refuses others of its @run and
	 * key.
	 */
	uint64_t key;
	/* It reads memory of a process, which the kernel may allow only to that one's ancestors. */
	bool reads_memory;
	struct late_result *late; /* may be NULL */
};

/*
 * Runs a call on a worker and waits for it, but not for long if it blocks. Returns true, with the
 * result in @call.data, if it ended in time. Otherwise @call.data is unchanged, and the call was
 * refused unless @call.late now has a job. With NULL for @workers, it runs here and now.
 */
MUST_CHECK bool workers_call(struct workers *workers, struct worker_call call);
/*
 * The result, if one is outstanding, will only be discarded. This works after workers_free() too.
 */
void late_result_cancel(struct late_result *late);
