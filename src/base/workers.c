#include "base/workers.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>

#include "base/helper.h"

/* Of each lane. Threads whose jobs have stalled come on top of the working ones. */
#define MAX_WORKING_THREADS 4
#define MAX_THREADS 256
/* The C libraries differ in their default, and libdw and the demangler recurse. */
#define THREAD_STACK (8 * MIB)
#define CALL_CHECK_INTERVAL (2 * MILLISECOND)
#define OVERDUE_TIME_AT_EXIT (JOB_OVERDUE_TIME / 4)
#define JOB_QUEUED (-2)

/* Each kind of job has threads of its own, so that none waits behind a slower kind. */
enum lane_kind {
	LANE_ORDINARY,
	LANE_DISPENSABLE,
	LANE_CALLS_ON_THREADS,
	LANE_CALLS, /* this and the next run their jobs in helper processes */
	LANE_TARGET_JOBS,
	LANES,
};

struct queue {
	struct job *first, *last;
};

struct lane {
	struct workers *workers;
	struct queue waiting;
	pthread_cond_t wake;
	/* The owner alone uses these. Stalled jobs are unfinished too, and overdue ones stalled. */
	pthread_t threads[MAX_THREADS];
	size_t thread_count;
	size_t unfinished, stalled, overdue;
};

struct workers {
	pthread_mutex_t lock;
	struct lane lanes[LANES];
	struct queue done;
	pthread_cond_t call_ended;
	int timer; /* expires when a job is done, and when the watched ones are to be checked */
	atomic_bool stopping;
	bool exiting;
	/* The owner alone uses these. */
	struct job *watched; /* the unfinished jobs that read from targets */
	struct wait_budget budget;
	bool may_trace_all;
};

struct call_job {
	struct job job;
	struct worker_call call;
	max_align_t data[];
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

/* The lock must be held, so that a later time never replaces the signal of a job that is done. */
static void set_timer(struct workers *workers, uint64_t delay)
{
	struct itimerspec setting = { .it_value = timespec_of(workers->done.first ? 1 : delay) };

	timerfd_settime(workers->timer, 0, &setting, NULL);
}

static void run_job(struct workers *workers, struct job *job)
{
	if (!job->dispensable || !workers_stopping(workers))
		job->run(job);
	pthread_mutex_lock(&workers->lock);

	bool is_awaited = job->is_awaited;

	job->is_awaited = false;
	if (!is_awaited) {
		enqueue(&workers->done, job);
		set_timer(workers, 0);
	}
	pthread_mutex_unlock(&workers->lock);
	if (is_awaited)
		pthread_cond_signal(&workers->call_ended);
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

static void serve(void *argument)
{
	struct lane *lane = argument;
	AUTO_CLOSE int status = -1;

	for (struct job *job; (job = await_job(lane));) {
		if (job->overdue && status < 0)
			status = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
		job->status_fd = status;
		run_job(lane->workers, job);
	}
}

static void *start_thread(void *argument)
{
	struct lane *lane = argument;

	prctl(PR_SET_NAME, "ptop-worker");
	if (lane < &lane->workers->lanes[LANE_CALLS] || !helper_run(serve, lane))
		serve(lane);
	return NULL;
}

struct error *workers_new(struct workers **result)
{
	AUTO_FREE struct workers *workers = calloc(1, sizeof(*workers));
	pthread_condattr_t monotonic;

	TRY_ALLOC(workers);
	workers->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (workers->timer < 0)
		return error_system(errno, "cannot create a timerfd");
	pthread_mutex_init(&workers->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&workers->call_ended, &monotonic);
	for (size_t i = 0; i < LANES; i++) {
		workers->lanes[i].workers = workers;
		pthread_cond_init(&workers->lanes[i].wake, NULL);
	}
	workers->budget = wait_budget_new(clock_now());
	workers->may_trace_all = !geteuid() && prctl(PR_CAPBSET_READ, CAP_SYS_PTRACE) > 0;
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
	for (struct lane *lane = workers->lanes; lane < workers->lanes + LANES; lane++) {
		pthread_cond_broadcast(&lane->wake);
		for (size_t i = 0; i < lane->thread_count; i++) {
			if (lane->unfinished)
				pthread_detach(lane->threads[i]);
			else
				pthread_join(lane->threads[i], NULL);
		}
	}
	/* An overdue job may yet return, and its worker then needs the pool. */
	if (workers->watched) {
		helper_leave_behind();
		return;
	}
	close(workers->timer);
	free(workers);
}

static void add_threads(struct lane *lane)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT };
	size_t wanted = MIN(lane->unfinished, MAX_WORKING_THREADS + lane->stalled);
	pthread_attr_t attributes;
	sigset_t blocked, before;

	if (lane->thread_count >= MIN(wanted, MAX_THREADS))
		return;
	/*
	 * Signals are for the owner, but a fault must reach the handler that restores the terminal.
	 */
	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	if (!pthread_create(&lane->threads[lane->thread_count], &attributes, start_thread, lane))
		lane->thread_count++;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
}

static void submit(struct lane *lane, struct job *job, bool is_awaited)
{
	job->lane = lane;
	job->progress = job_progress_new(clock_now());
	job->status_fd = JOB_QUEUED;
	job->is_stalled = job->is_overdue = false;
	job->is_awaited = is_awaited;
	lane->unfinished++;
	add_threads(lane);
	if (!lane->thread_count) {
		run_job(lane->workers, job);
		return;
	}
	pthread_mutex_lock(&lane->workers->lock);
	enqueue(&lane->waiting, job);
	pthread_mutex_unlock(&lane->workers->lock);
	pthread_cond_signal(&lane->wake);
}

/* An overdue job needs no more checks, so a mount that stays dead costs no wake-ups. */
static void schedule_check(struct workers *workers)
{
	bool is_needed = false;

	for (const struct job *job = workers->watched; job && !is_needed; job = job->next_watched)
		is_needed = !job->is_overdue;
	pthread_mutex_lock(&workers->lock);
	set_timer(workers, is_needed ? JOB_STALL_TIME : 0);
	pthread_mutex_unlock(&workers->lock);
}

static void watch(struct workers *workers, struct job *job)
{
	struct itimerspec timer;

	job->next_watched = workers->watched;
	workers->watched = job;
	/* Setting a timer that runs would put off the check, for good if jobs kept coming. */
	if (timerfd_gettime(workers->timer, &timer) || !timer.it_value.tv_nsec)
		schedule_check(workers);
}

void workers_submit(struct workers *workers, struct job *job)
{
	enum lane_kind kind = job->dispensable ? LANE_DISPENSABLE : LANE_ORDINARY;

	submit(&workers->lanes[job->overdue ? LANE_TARGET_JOBS : kind], job, false);
	if (job->overdue)
		watch(workers, job);
}

int workers_fd(const struct workers *workers)
{
	return workers->timer;
}

/* A job in the queue is as good as running while some thread may come to take it. */
static struct worker_state state_of_worker(const struct job *job)
{
	static const char label[] = "\nvoluntary_ctxt_switches:";
	int fd = job->status_fd;
	char text[4096];

	if (fd == JOB_QUEUED)
		return (struct worker_state){ .is_runnable = job->lane->stalled <
							     job->lane->thread_count };

	ssize_t length = pread(fd, text, sizeof(text) - 1, 0);

	text[MAX(length, 0)] = '\0';

	const char *sleeps = strstr(text, label);

	return (struct worker_state){
		.is_runnable = strstr(text, "\nState:\tR"),
		.sleeps = sleeps ? strtoull(sleeps + strlen(label), NULL, 10) : 0,
	};
}

static void mark_stalled(struct job *job)
{
	job->lane->stalled += !job->is_stalled;
	job->is_stalled = true;
	add_threads(job->lane);
}

static void mark_overdue(struct job *job)
{
	job->lane->overdue++;
	job->is_overdue = true;
	job->overdue(job);
}

static void check_watched(struct workers *workers)
{
	uint64_t now = clock_now();

	for (struct job *job = workers->watched; job; job = job->next_watched) {
		if (job->is_overdue || now < job->progress.checked_at + JOB_STALL_TIME / 2)
			continue;
		job_progress_update(&job->progress, now, state_of_worker(job));
		if (job_is_stalled(&job->progress))
			mark_stalled(job);
		if (job_is_overdue(&job->progress) ||
		    (workers->stopping && job->progress.silent >= OVERDUE_TIME_AT_EXIT))
			mark_overdue(job);
	}
}

static void finish_job(struct workers *workers, struct job *job)
{
	struct job **link = &workers->watched;

	if (job->overdue) {
		while (*link != job)
			link = &(*link)->next_watched;
		*link = job->next_watched;
	}
	job->lane->unfinished--;
	job->lane->stalled -= job->is_stalled;
	job->lane->overdue -= job->is_overdue;
	job->finish(job);
}

void workers_collect(struct workers *workers)
{
	pthread_mutex_lock(&workers->lock);

	struct queue done = TAKE_OR(workers->done, (struct queue){});

	pthread_mutex_unlock(&workers->lock);
	for (struct job *job; (job = dequeue(&done));)
		finish_job(workers, job);
	check_watched(workers);
	schedule_check(workers);
}

bool workers_wait(struct workers *workers, bool dispensable_too)
{
	struct pollfd event = { .fd = workers->timer, .events = POLLIN };
	size_t awaited = 0;

	for (enum lane_kind kind = 0; kind < LANES; kind++)
		if (kind != LANE_DISPENSABLE || dispensable_too)
			awaited += workers->lanes[kind].unfinished - workers->lanes[kind].overdue;
	if (!awaited)
		return false;
	poll(&event, 1, -1);
	workers_collect(workers);
	return true;
}

bool workers_stopping(const struct workers *workers)
{
	return workers->stopping;
}

static struct call_job *call_job_of(struct job *job)
{
	return CONTAINER_OF(job, struct call_job, job);
}

static void run_call(struct job *job)
{
	call_job_of(job)->call.run(call_job_of(job)->data);
}

static void tell_call_overdue(struct job *job)
{
	struct late_result *late = call_job_of(job)->call.late;

	if (late)
		late->take(late, NULL);
}

static void finish_late_call(struct job *job)
{
	AUTO_FREE struct call_job *ended = call_job_of(job);
	struct late_result *late = ended->call.late;

	if (late) {
		late->job = NULL;
		late->take(late, ended->data);
	}
	if (ended->call.discard)
		ended->call.discard(ended->data);
}

void late_result_cancel(struct late_result *late)
{
	if (late->job)
		TAKE(late->job)->call.late = NULL;
}

static bool is_refused(const struct workers *workers, const struct lane *lane,
		       const struct worker_call *call)
{
	for (struct job *job = workers->watched; job; job = job->next_watched)
		if (job->run == run_call && call_job_of(job)->call.run == call->run &&
		    call_job_of(job)->call.key == call->key)
			return true;
	return lane->unfinished >= MAX_THREADS;
}

/* Returns false if the job goes on, and is then to be collected like any other. */
static bool await_call(struct workers *workers, struct job *job)
{
	pthread_mutex_lock(&workers->lock);
	for (bool may_wait = true; may_wait && job->is_awaited;) {
		struct timespec until = timespec_of(clock_now() + CALL_CHECK_INTERVAL);

		if (!pthread_cond_timedwait(&workers->call_ended, &workers->lock, &until))
			continue;
		/* The worker must not seem blocked because it waits for this lock. */
		pthread_mutex_unlock(&workers->lock);
		may_wait = wait_budget_spend(&workers->budget, &job->progress, clock_now(),
					     state_of_worker(job));
		pthread_mutex_lock(&workers->lock);
	}

	bool has_ended = !job->is_awaited;

	job->is_awaited = false;
	pthread_mutex_unlock(&workers->lock);
	return has_ended;
}

bool workers_call(struct workers *workers, struct worker_call call)
{
	if (!workers) {
		call.run(call.data);
		return true;
	}

	/* With Yama, ptop may read the command that it has started, but a helper may not. */
	bool needs_thread = call.reads_memory && !workers->may_trace_all;
	struct lane *lane = &workers->lanes[needs_thread ? LANE_CALLS_ON_THREADS : LANE_CALLS];
	struct call_job *job =
		is_refused(workers, lane, &call) ? NULL : malloc(sizeof(*job) + call.size);

	assert(!call.late || !call.late->job);
	if (!job)
		return false;
	job->job = (struct job){ .run = run_call,
				 .finish = finish_late_call,
				 .overdue = tell_call_overdue };
	job->call = call;
	memcpy(job->data, call.data, call.size);
	submit(lane, &job->job, true);
	if (await_call(workers, &job->job)) {
		lane->unfinished--;
		memcpy(call.data, job->data, call.size);
		free(job);
		return true;
	}
	mark_stalled(&job->job);
	if (call.late)
		call.late->job = job;
	else
		mark_overdue(&job->job);
	watch(workers, &job->job);
	return false;
}
