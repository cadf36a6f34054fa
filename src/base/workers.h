/*
 * Threads for slow jobs. A job runs on a worker with inputs that nothing else changes, and is then
 * finished on the thread that owns the pool, which is the only place where it may touch the model.
 */
#pragma once

#include "base/error.h"

struct job {
	void (*run)(struct job *job);
	/* Called exactly once, also for a job that was dropped before it ran. May free the job. */
	void (*finish)(struct job *job);
	bool dispensable; /* it may wait long on the network: neither waited for, nor run at exit */
	struct job *next;
};

struct workers;

MUST_CHECK struct error *workers_new(struct workers **workers);
/* Drops the dispensable jobs that have not started, and finishes all others. */
void workers_free(struct workers *workers);

/* Cannot fail: with no thread to be had, the job runs here and now. */
void workers_submit(struct workers *workers, struct job *job);

/* Readable when there are jobs to finish. */
int workers_fd(const struct workers *workers);
/* Finishes the jobs that have run. */
void workers_collect(struct workers *workers);
/* Waits for some job to run, and finishes it. False if there was none to wait for. */
bool workers_wait(struct workers *workers, bool dispensable_too);
/* For a long job to ask, from its thread, whether to give up. */
bool workers_stopping(const struct workers *workers);
