#include "collect/starvation.h"

#include "base/clock.h"

#define LOOKS_PER_CHECK 32

static bool is_runnable(const struct host *host, int32_t pid, int32_t tid)
{
	AUTO_CLOSE int fd = host_task_open(host, pid, tid, "stat");
	struct task_state state;

	return read_task_state(fd, &state) && state.letter == 'R';
}

/* Takes a new reading of the watched thread, and tells whether it has starved since the last. */
static bool read_watched(struct starvation *starvation, const struct host *host, uint64_t elapsed)
{
	int32_t pid = starvation->watched_pid, tid = starvation->watched_tid;
	AUTO_CLOSE int fd = tid ? host_task_open(host, pid, tid, "schedstat") : -1;
	struct task_times before = starvation->times;
	bool was_runnable = starvation->was_runnable;

	if (fd < 0 || !read_task_times(fd, &starvation->times)) {
		starvation->watched_tid = 0;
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

void starvation_check(struct starvation *starvation, const struct machine *machine,
		      const struct capture *capture, uint64_t now)
{
	uint64_t elapsed = now - starvation->checked_at;

	if (elapsed < SECOND)
		return;
	starvation->checked_at = now;
	if (read_watched(starvation, machine->host, elapsed)) {
		starvation->state = TARGET_IS_STARVED;
		starvation->slots_passed = 0;
		return;
	}

	const struct thread *runnable = find_runnable(starvation, machine, capture);

	if (!runnable && starvation->slots_passed >= machine->threads.capacity)
		starvation->state = TARGET_IS_BLOCKED;
	else if (runnable || starvation->state == TARGET_IS_STARVED)
		starvation->state = TARGET_STATE_UNKNOWN;
	starvation->watched_pid = runnable ? runnable->process->pid : starvation->pid;
	starvation->watched_tid = runnable ? runnable->tid : starvation->tid;
	starvation->tid = 0;
	read_watched(starvation, machine->host, elapsed);
}
