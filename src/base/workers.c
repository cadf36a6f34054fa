#include "base/workers.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#define MAX_THREADS 4

struct queue {
	struct job *first, *last;
};

/* Dispensable jobs have threads of their own, so that a slow server holds up nothing else. */
struct lane {
	struct workers *workers;
	struct queue waiting;
	pthread_cond_t wake;
	pthread_t threads[MAX_THREADS];
	size_t thread_count;
	size_t unfinished; /* used by the owner alone */
};

struct workers {
	pthread_mutex_t lock;
	struct lane lanes[2]; /* by job->dispensable */
	struct queue done;
	int event;
	atomic_bool stopping;
	bool exiting;
};

static void enqueue(struct queue *queue, struct job *job)
{
	job->next = NULL;
	*(queue->first ? &queue->last->next : &queue->first) = job;
	queue->last = job;
}

static struct job *dequeue(struct queue *queue)
{
	struct job *job = queue->first;

	if (job)
		queue->first = job->next;
	return job;
}

static void run_job(struct workers *workers, struct job *job)
{
	if (!job->dispensable || !workers_stopping(workers))
		job->run(job);
	pthread_mutex_lock(&workers->lock);
	enqueue(&workers->done, job);
	pthread_mutex_unlock(&workers->lock);
	eventfd_write(workers->event, 1);
}

static struct job *await_job(struct lane *lane)
{
	struct workers *workers = lane->workers;
	struct job *job;

	pthread_mutex_lock(&workers->lock);
	while (!(job = dequeue(&lane->waiting)) && !workers->exiting)
		pthread_cond_wait(&lane->wake, &workers->lock);
	pthread_mutex_unlock(&workers->lock);
	return job;
}

static void *work(void *argument)
{
	struct lane *lane = argument;

	for (struct job *job; (job = await_job(lane));)
		run_job(lane->workers, job);
	return NULL;
}

struct error *workers_new(struct workers **result)
{
	AUTO_FREE struct workers *workers = calloc(1, sizeof(*workers));

	TRY_ALLOC(workers);
	workers->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (workers->event < 0)
		return error_system(errno, "cannot create an eventfd");
	pthread_mutex_init(&workers->lock, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(workers->lanes); i++) {
		workers->lanes[i].workers = workers;
		pthread_cond_init(&workers->lanes[i].wake, NULL);
	}
	*result = TAKE(workers);
	return NULL;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;
	workers->stopping = true;
	while (workers_wait(workers, true))
		;
	pthread_mutex_lock(&workers->lock);
	workers->exiting = true;
	pthread_mutex_unlock(&workers->lock);
	for (size_t i = 0; i < ARRAY_SIZE(workers->lanes); i++) {
		struct lane *lane = &workers->lanes[i];

		pthread_cond_broadcast(&lane->wake);
		while (lane->thread_count)
			pthread_join(lane->threads[--lane->thread_count], NULL);
		pthread_cond_destroy(&lane->wake);
	}
	pthread_mutex_destroy(&workers->lock);
	close(workers->event);
	free(workers);
}

static void add_thread(struct lane *lane)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT };
	sigset_t blocked, before;

	/*
	 * Signals are for the owner; a fault must still reach the handler that restores the
	 * terminal.
	 */
	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	if (!pthread_create(&lane->threads[lane->thread_count], NULL, work, lane))
		pthread_setname_np(lane->threads[lane->thread_count++], "ptop-worker");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void workers_submit(struct workers *workers, struct job *job)
{
	struct lane *lane = &workers->lanes[job->dispensable];

	if (++lane->unfinished > lane->thread_count && lane->thread_count < MAX_THREADS)
		add_thread(lane);
	if (!lane->thread_count) {
		run_job(workers, job);
		return;
	}
	pthread_mutex_lock(&workers->lock);
	enqueue(&lane->waiting, job);
	pthread_mutex_unlock(&workers->lock);
	pthread_cond_signal(&lane->wake);
}

int workers_fd(const struct workers *workers)
{
	return workers->event;
}

void workers_collect(struct workers *workers)
{
	eventfd_t count;

	eventfd_read(workers->event, &count);
	pthread_mutex_lock(&workers->lock);

	struct queue done = TAKE_OR(workers->done, (struct queue){});

	pthread_mutex_unlock(&workers->lock);
	for (struct job *job; (job = dequeue(&done));) {
		workers->lanes[job->dispensable].unfinished--;
		job->finish(job);
	}
}

bool workers_wait(struct workers *workers, bool dispensable_too)
{
	struct pollfd event = { .fd = workers->event, .events = POLLIN };

	if (!workers->lanes[false].unfinished &&
	    !(dispensable_too && workers->lanes[true].unfinished))
		return false;
	poll(&event, 1, -1);
	workers_collect(workers);
	return true;
}

bool workers_stopping(const struct workers *workers)
{
	return workers->stopping;
}
