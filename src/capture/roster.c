#include "capture/roster.h"

#include "host/tasks.h"

static enum membership membership_of(uint64_t entry)
{
	return (uint32_t)entry;
}

static int32_t founder_of(uint64_t entry)
{
	return (int32_t)(entry >> 32);
}

static uint64_t entry_of(const struct roster *roster, int32_t pid)
{
	return map_get(&roster->processes, (uint32_t)pid);
}

static struct error *enrol(struct roster *roster, int32_t pid, int32_t founder,
			   enum membership membership)
{
	roster->seemed_empty = false;
	return map_set(&roster->processes, (uint32_t)pid, pair_key(founder, membership));
}

void roster_deinit(struct roster *roster)
{
	map_deinit(&roster->processes);
	map_deinit(&roster->threads);
	vector_free(&roster->departed);
}

struct error *roster_add_process(struct roster *roster, int32_t pid, enum membership membership)
{
	return enrol(roster, pid, pid, membership);
}

struct error *roster_add_thread(struct roster *roster, int32_t tid)
{
	return map_set(&roster->threads, (uint32_t)tid, true);
}

bool roster_has(const struct roster *roster, int32_t pid)
{
	return entry_of(roster, pid);
}

bool roster_has_thread(const struct roster *roster, int32_t pid, int32_t tid)
{
	return membership_of(entry_of(roster, pid)) == MEMBER_WHOLE ||
	       map_get(&roster->threads, (uint32_t)tid);
}

bool roster_has_line_of(const struct roster *roster, int32_t pid)
{
	if (founder_of(entry_of(roster, pid)) == pid)
		return true;
	map_for_each(slot, &roster->processes)
		if (founder_of(slot->value) == pid)
			return true;
	return false;
}

static struct error *follow_fork(struct roster *roster, const struct record *fork)
{
	uint64_t parent = entry_of(roster, fork->parent.pid);

	/* Whoever had the id before is gone. */
	map_remove(&roster->threads, (uint32_t)fork->tid);
	if (fork->pid == fork->parent.pid)
		return NULL;
	if (membership_of(parent) == MEMBER_WHOLE)
		return enrol(roster, fork->pid, founder_of(parent), MEMBER_WHOLE);
	map_remove(&roster->processes, (uint32_t)fork->pid);
	return NULL;
}

struct error *roster_admit(struct roster *roster, const struct record *record, bool *is_admitted)
{
	if (record->type == PERF_RECORD_FORK)
		TRY(follow_fork(roster, record));

	enum membership membership = membership_of(entry_of(roster, record->pid));

	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		*is_admitted = roster_has_thread(roster, record->pid, record->tid);
		return NULL;
	case PERF_RECORD_COMM:
		if (membership == MEMBER_FROM_EXEC && record->misc & PERF_RECORD_MISC_COMM_EXEC)
			TRY(roster_add_process(roster, record->pid, MEMBER_WHOLE));
		__attribute__((fallthrough));
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		*is_admitted = membership;
		return NULL;
	default:
		*is_admitted = true;
		return NULL;
	}
}

struct orphan {
	int32_t pid, parent;
};

struct error *roster_recover(struct roster *roster, const struct host *host)
{
	AUTO_VECTOR i32_vector pids = {};
	AUTO_VECTOR VECTOR(struct orphan) orphans = {};
	struct task_status status;

	/* The record of the command's exec may be among the lost ones, and it came at once. */
	map_for_each(slot, &roster->processes)
		if (membership_of(slot->value) == MEMBER_FROM_EXEC)
			slot->value = pair_key(founder_of(slot->value), MEMBER_WHOLE);
	TRY(host_list_processes(host, &pids));
	vector_for_each(pid, &pids)
		if (!roster_has(roster, *pid) &&
		    host_task_start_time(host, *pid) >= roster->began &&
		    host_task_status(host, *pid, &status))
			TRY(vector_push(&orphans, (struct orphan){ *pid, status.parent }));
	/* Pids wrap around, so a child can be listed before its parent. */
	for (size_t before = 0; before != roster->processes.count;) {
		before = roster->processes.count;
		vector_for_each(orphan, &orphans) {
			uint64_t parent = entry_of(roster, orphan->parent);

			if (membership_of(parent) == MEMBER_WHOLE)
				TRY(enrol(roster, orphan->pid, founder_of(parent), MEMBER_WHOLE));
		}
	}
	return NULL;
}

struct error *roster_sweep(struct roster *roster, const struct host *host)
{
	vector_for_each(pid, &roster->departed)
		if (!host_task_exists(host, *pid))
			map_remove(&roster->processes, (uint32_t)*pid);
	roster->departed.count = 0;
	map_for_each(slot, &roster->processes)
		if (!host_task_exists(host, (int32_t)slot->key))
			TRY(vector_push(&roster->departed, (int32_t)slot->key));
	return NULL;
}

static bool is_running(const struct roster *roster, const struct host *host, int32_t id)
{
	bool is_thread = map_get(&roster->threads, (uint32_t)id);
	enum membership membership = membership_of(entry_of(roster, id));
	struct task_status status;

	if (!is_thread && (!membership || membership == MEMBER_FOR_THREADS))
		return false;
	/* A leader that has exited is a zombie for as long as its other threads run. */
	return host_task_status(host, id, &status) &&
	       (!status.is_zombie || (!is_thread && status.threads > 1));
}

static int32_t find_running(const struct roster *roster, const struct host *host,
			    const struct map *ids)
{
	map_for_each(slot, ids)
		if (is_running(roster, host, (int32_t)slot->key))
			return (int32_t)slot->key;
	return 0;
}

bool roster_has_ended(struct roster *roster, const struct host *host)
{
	bool seemed_empty = roster->seemed_empty;

	if (!is_running(roster, host, roster->witness))
		roster->witness = find_running(roster, host, &roster->threads)
					  ?: find_running(roster, host, &roster->processes);
	roster->seemed_empty = !roster->witness;
	return seemed_empty && roster->seemed_empty;
}
