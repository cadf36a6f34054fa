#include "capture/target_tasks.h"

#include "base/clock.h"
#include "host/tasks.h"

#define LOOK_INTERVAL (2 * SECOND)

static enum membership membership_of(uint64_t entry)
{
	return (uint32_t)entry;
}

static int32_t root_of(uint64_t entry)
{
	return (int32_t)(entry >> 32);
}

static uint64_t entry_of(const struct target_tasks *tasks, int32_t pid)
{
	return map_get(&tasks->processes, (uint32_t)pid);
}

static struct error *add_member(struct target_tasks *tasks, int32_t pid, int32_t root,
				enum membership membership)
{
	tasks->seemed_empty = false;
	return map_set(&tasks->processes, (uint32_t)pid, pair_key(root, membership));
}

void target_tasks_deinit(struct target_tasks *tasks)
{
	map_deinit(&tasks->processes);
	map_deinit(&tasks->threads);
	vector_free(&tasks->departed);
}

struct error *target_tasks_add_process(struct target_tasks *tasks, int32_t pid,
				       enum membership membership)
{
	return add_member(tasks, pid, pid, membership);
}

struct error *target_tasks_add_thread(struct target_tasks *tasks, int32_t tid)
{
	return map_set(&tasks->threads, (uint32_t)tid, true);
}

bool target_tasks_has(const struct target_tasks *tasks, int32_t pid)
{
	return entry_of(tasks, pid);
}

bool target_tasks_has_thread(const struct target_tasks *tasks, int32_t pid, int32_t tid)
{
	return membership_of(entry_of(tasks, pid)) == MEMBER_WHOLE ||
	       map_get(&tasks->threads, (uint32_t)tid);
}

bool target_tasks_has_root(const struct target_tasks *tasks, int32_t pid)
{
	if (root_of(entry_of(tasks, pid)) == pid)
		return true;
	map_for_each(slot, &tasks->processes)
		if (root_of(slot->value) == pid)
			return true;
	return false;
}

static struct error *follow_fork(struct target_tasks *tasks, const struct record *fork)
{
	uint64_t parent = entry_of(tasks, fork->parent.pid);

	/* Whoever had the id before is gone. */
	map_remove(&tasks->threads, (uint32_t)fork->tid);
	if (fork->pid == fork->parent.pid)
		return NULL;
	if (membership_of(parent) == MEMBER_WHOLE)
		return add_member(tasks, fork->pid, root_of(parent), MEMBER_WHOLE);
	map_remove(&tasks->processes, (uint32_t)fork->pid);
	return NULL;
}

struct error *target_tasks_admit(struct target_tasks *tasks, const struct record *record,
				 bool *is_admitted)
{
	if (record->type == PERF_RECORD_FORK)
		TRY(follow_fork(tasks, record));

	enum membership membership = membership_of(entry_of(tasks, record->pid));

	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		*is_admitted = target_tasks_has_thread(tasks, record->pid, record->tid);
		return NULL;
	case PERF_RECORD_COMM:
		if (membership == MEMBER_FROM_EXEC && record->misc & PERF_RECORD_MISC_COMM_EXEC)
			TRY(target_tasks_add_process(tasks, record->pid, MEMBER_WHOLE));
		__attribute__((fallthrough));
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		*is_admitted = membership;
		if (membership && record->type == PERF_RECORD_EXIT)
			tasks->look_until = record->time + LOOK_INTERVAL;
		return NULL;
	default:
		*is_admitted = true;
		return NULL;
	}
}

struct orphan {
	int32_t pid, parent;
};

struct error *target_tasks_recover(struct target_tasks *tasks, const struct host *host)
{
	AUTO_VECTOR i32_vector pids = {};
	AUTO_VECTOR VECTOR(struct orphan) orphans = {};
	struct task_status status;

	/* The record of the command's exec may be among the lost ones, and it came at once. */
	map_for_each(slot, &tasks->processes)
		if (membership_of(slot->value) == MEMBER_FROM_EXEC)
			slot->value = pair_key(root_of(slot->value), MEMBER_WHOLE);
	TRY(host_list_processes(host, &pids));
	vector_for_each(pid, &pids)
		if (!target_tasks_has(tasks, *pid) &&
		    host_task_start_time(host, *pid) >= tasks->began &&
		    host_task_status(host, *pid, &status))
			TRY(vector_push(&orphans, (struct orphan){ *pid, status.parent }));
	/* Pids wrap around, so a child can be listed before its parent. */
	for (size_t before = 0; before != tasks->processes.count;) {
		before = tasks->processes.count;
		vector_for_each(orphan, &orphans) {
			uint64_t parent = entry_of(tasks, orphan->parent);

			if (membership_of(parent) == MEMBER_WHOLE)
				TRY(add_member(tasks, orphan->pid, root_of(parent), MEMBER_WHOLE));
		}
	}
	return NULL;
}

struct error *target_tasks_sweep(struct target_tasks *tasks, const struct host *host)
{
	vector_for_each(pid, &tasks->departed)
		if (!host_task_exists(host, *pid))
			map_remove(&tasks->processes, (uint32_t)*pid);
	tasks->departed.count = 0;
	map_for_each(slot, &tasks->processes)
		if (!host_task_exists(host, (int32_t)slot->key))
			TRY(vector_push(&tasks->departed, (int32_t)slot->key));
	return NULL;
}

static bool is_running(const struct target_tasks *tasks, const struct host *host, int32_t id)
{
	bool is_thread = map_get(&tasks->threads, (uint32_t)id);
	enum membership membership = membership_of(entry_of(tasks, id));
	struct task_status status;

	if (!is_thread && (!membership || membership == MEMBER_FOR_THREADS))
		return false;
	/* A leader that has exited is a zombie for as long as its other threads run. */
	return host_task_status(host, id, &status) &&
	       (!status.is_zombie || (!is_thread && status.threads > 1));
}

static int32_t find_running(const struct target_tasks *tasks, const struct host *host,
			    const struct map *ids)
{
	map_for_each(slot, ids)
		if (is_running(tasks, host, (int32_t)slot->key))
			return (int32_t)slot->key;
	return 0;
}

bool target_tasks_has_ended(struct target_tasks *tasks, const struct host *host, uint64_t now)
{
	bool seemed_empty = tasks->seemed_empty;

	/* An exit has a record, so /proc is mostly asked only in case that was lost. */
	if (tasks->last_running && now > tasks->look_until &&
	    now < tasks->looked_at + LOOK_INTERVAL)
		return false;
	tasks->looked_at = now;
	if (!is_running(tasks, host, tasks->last_running))
		tasks->last_running = find_running(tasks, host, &tasks->threads);
	if (!tasks->last_running)
		tasks->last_running = find_running(tasks, host, &tasks->processes);
	tasks->seemed_empty = !tasks->last_running;
	return seemed_empty && tasks->seemed_empty;
}
