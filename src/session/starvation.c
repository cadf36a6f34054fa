#include "session/starvation.h"

#include "base/clock.h"

static bool read_times(const struct host *host, int32_t pid, int32_t tid, struct task_times *times)
{
	AUTO_CLOSE int fd = tid ? host_task_open(host, pid, tid, "schedstat") : -1;

	return fd >= 0 && read_task_times(fd, times);
}

void starvation_check(struct starvation *starvation, const struct host *host, uint64_t now)
{
	struct task_times times;

	if (now < starvation->checked_at + SECOND)
		return;
	starvation->is_starved =
		read_times(host, starvation->watched_pid, starvation->watched_tid, &times) &&
		saturating_sub(times.queued, starvation->times.queued) >
			(now - starvation->checked_at) / 3;
	starvation->checked_at = now;
	starvation->watched_pid = starvation->pid;
	starvation->watched_tid = TAKE_OR(starvation->tid, 0);
	if (!read_times(host, starvation->watched_pid, starvation->watched_tid, &starvation->times))
		starvation->watched_tid = 0;
}
