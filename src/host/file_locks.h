/* Who waits for whose lock on a file, as /proc/locks tells. */
#pragma once

#include "base/vector.h"
#include "host/host.h"

struct lock_waiter {
	int32_t pid, holder; /* The holder is not above 0 if the kernel names no process. */
	uint64_t inode;
};

typedef VECTOR(struct lock_waiter) lock_waiter_vector;

/* Appends them all. The kernel takes some milliseconds for this, however few there are. */
MUST_CHECK struct error *host_list_lock_waiters(const struct host *host,
						lock_waiter_vector *waiters);
/* The inode of a task's open file, or 0. Linux tells it from 5.14 on. */
uint64_t host_task_inode(const struct host *host, int32_t tid, int fd);
/* Gives false only if none of the process's open files is seen to have a lock on the inode. */
bool host_task_may_have_lock(const struct host *host, int32_t pid, uint64_t inode);
