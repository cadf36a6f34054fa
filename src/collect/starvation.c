#include "collect/starvation.h"

#include "host/tasks.h"

#define LOOKS_PER_CHECK 32

struct starvation {
	struct collector collector;
	int32_t pid, tid; /* These are of the latest sample. */
	enum target_state state;
	uint64_t checked_at;

	/* One thread is followed from each check to the next. */
	int32_t followed_pid, followed_tid;
	struct task_times times;
	bool was_runnable;

	size_t next_slot;    /* The machine's threads are looked at in turn, from here. */
	size_t slots_passed; /* This counts from when a thread was last found starved. */
};

static struct starvation *starvation_of(struct collector *collector)
{
	return CONTAINER_OF(collector, struct starvation, collector);
}

static bool is_runnable(const struct host *host, int32_t pid, int32_t tid)
{
	AUTO_CLOSE int fd = host_task_open(host, pid, tid, "stat");
	struct task_state state;

	return read_task_state(fd, &state) && state.letter == 'R';
}

/* Takes a new reading of the followed thread, and tells whether it has starved since the last. */
static bool read_followed(struct starvation *starvation, const struct host *host, uint64_t elapsed)
{
	int32_t pid = starvation->followed_pid, tid = starvation->followed_tid;
	AUTO_CLOSE int fd = tid ? host_task_open(host, pid, tid, "schedstat") : -1;
	struct task_times before = starvation->times;
	bool was_runnable = starvation->was_runnable;

	if (fd < 0 || !read_task_times(fd, &starvation->times)) {
		starvation->followed_tid = 0;
		return false;
	}
	starvation->was_runnable = is_runnable(host, pid, tid);
	/* The kernel adds to the time on the run queue only when the thread gets a CPU. */
	if (starvation->times.running == before.running)
		return was_runnable && starvation->was_runnable;
	return saturating_sub(starvation->times.queued, before.queued) > elapsed / 3;
}

/* A thread that never gets a CPU has no samples, so all are looked at, a few each time. */
static const struct thread *find_runnable(struct starvation *starvation,
					  const struct machine *machine,
					  const struct capture *capture)
{
	const struct map *threads = &machine->threads;

	for (size_t looks = 0, tried = 0; looks < LOOKS_PER_CHECK && tried < threads->capacity;
	     tried++) {
		const struct thread *thread = map_slot_pointer(
			&threads->slots[starvation->next_slot++ % threads->capacity]);

		starvation->slots_passed++;
		if (!thread || thread->exited != STILL_RUNNING ||
		    !capture_has_thread(capture, thread->process->pid, thread->tid))
			continue;
		looks++;
		if (is_runnable(machine->host, thread->process->pid, thread->tid))
			return thread;
	}
	return NULL;
}

static struct error *check(struct collector *collector, struct poll_time time)
{
	struct starvation *starvation = starvation_of(collector);
	const struct machine *machine = &collector->session->machine;
	uint64_t elapsed = time.now - starvation->checked_at;

	if (elapsed < SECOND)
		return NULL;
	starvation->checked_at = time.now;
	if (read_followed(starvation, machine->host, elapsed)) {
		starvation->state = TARGET_IS_STARVED;
		starvation->slots_passed = 0;
		return NULL;
	}

	const struct thread *runnable = find_runnable(starvation, machine, collector->all->capture);

	if (!runnable && starvation->slots_passed >= machine->threads.capacity)
		starvation->state = TARGET_IS_BLOCKED;
	else if (runnable || starvation->state == TARGET_IS_STARVED)
		starvation->state = TARGET_STATE_UNKNOWN;
	starvation->followed_pid = runnable ? runnable->process->pid : starvation->pid;
	starvation->followed_tid = runnable ? runnable->tid : starvation->tid;
	starvation->tid = 0;
	read_followed(starvation, machine->host, elapsed);
	return NULL;
}

static struct error *on_stack(struct collector *collector, const struct live_sample *sample)
{
	starvation_of(collector)->pid = sample->record->pid;
	starvation_of(collector)->tid = sample->record->tid;
	return NULL;
}

const struct collector_ops starvation_collector = { .size = sizeof(struct starvation),
						    .on_stack = on_stack,
						    .poll = check };

enum target_state starvation_state(const struct collectors *all)
{
	struct collector *collector = collectors_find(all, &starvation_collector);

	return collector ? starvation_of(collector)->state : TARGET_STATE_UNKNOWN;
}
