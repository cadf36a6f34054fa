/*
 * Processes and threads as /proc shows them. A task may vanish at any moment, and that is no error.
 * Its command line, maps, memory and root can hang, and are read by host->workers with a deadline.
 */
#pragma once

#include "host/host.h"

#define TASK_NAME_SIZE 64
#define MAX_CMDLINE (32 * KIB)

struct task_status {
	int32_t pid, parent;
	int32_t inner_pid, inner_tid; /* in the task's own pid namespace */
	uint32_t uid;		      /* effective */
	bool is_zombie;
	bool is_kernel_thread; /* older kernels do not say, and then it is false */
	uint32_t threads;
	uint64_t caught_signals; /* bit N - 1 for signal N */
	uint64_t switches;	 /* of this one thread, ever */
};

MUST_CHECK struct error *host_list_processes(const struct host *host, i32_vector *pids);
MUST_CHECK struct error *host_list_threads(const struct host *host, int32_t pid, i32_vector *tids);

/* Appends the processes that stem from any of @roots, parents first. */
MUST_CHECK struct error *host_list_descendants(const struct host *host, const i32_vector *roots,
					       i32_vector *pids);
/* Appends the processes that have @name, or as much of it as the kernel keeps. */
MUST_CHECK struct error *host_find_processes(const struct host *host, const char *name,
					     i32_vector *pids);

bool host_task_exists(const struct host *host, int32_t tid);
bool host_task_status(const struct host *host, int32_t tid, struct task_status *status);
/* Gives its effective user, also after it has changed that without an exec. */
bool host_task_user(const struct host *host, int32_t pid, uint32_t *uid);

/* These are bytes. The shared ones are those of files and of shared memory. */
struct task_memory {
	uint64_t resident, shared;
};

/* It is all zeroes for a process that has gone. */
struct task_memory host_task_memory_use(const struct host *host, int32_t pid);
bool host_task_name(const struct host *host, int32_t pid, int32_t tid, char name[TASK_NAME_SIZE]);
/* Appends its arguments, each ended by NUL, up to MAX_CMDLINE bytes. False if none were read. */
bool host_task_cmdline(const struct host *host, int32_t pid, struct buffer *words);
/* Field @field of /proc/PID/stat, counted from 1 as proc(5) does; or 0. */
uint64_t host_task_stat_number(const struct host *host, int32_t pid, int field);
/* On CLOCK_BOOTTIME, so it is the same at each call for one process. 0 if it is gone. */
uint64_t host_task_start_time(const struct host *host, int32_t pid);

struct task_state {
	char letter;  /* as ps shows it */
	uint32_t cpu; /* the last that it ran on */
};

/* Opens a file of one thread, to be read again and again. -1 if it cannot. */
int host_task_open(const struct host *host, int32_t pid, int32_t tid, const char *name);
/* From a thread's "stat". */
bool read_task_state(int fd, struct task_state *state);

/* Nanoseconds, ever. */
struct task_times {
	uint64_t running, queued;
};

/* From a thread's "schedstat". */
bool read_task_times(int fd, struct task_times *times);

struct task_call {
	struct blocking_call blocking;
	uint64_t sp;
};

/* False if the thread is running or gone, and with errno EPERM or EACCES if it may not be traced.
 */
bool host_task_call(const struct host *host, int32_t pid, int32_t tid, struct task_call *call);
/* What the descriptor's link says, or "". No file system is asked, so this cannot hang. */
struct path host_task_descriptor(const struct host *host, int32_t tid, int fd);
/* Reads up to the first page that is not mapped, and gives the size. 0 if it does not answer. */
size_t host_task_memory(const struct host *host, int32_t tid, uint64_t address, void *bytes,
			size_t size);
/* The same without a deadline, for a worker that makes many reads in one call. */
size_t task_read_memory(int32_t tid, uint64_t address, void *bytes, size_t size);
/*
 * Whether the process has a perf map in its /tmp. With NULL for @host, whether this /tmp has one.
 */
bool host_task_has_perf_map(const struct host *host, int32_t pid);

/*
 * Sends an MMAP2 record for each executable mapping that thread @tid of process @pid has. Fails
 * with ETIMEDOUT, and sends none, if the process does not answer.
 */
MUST_CHECK struct error *host_scan_maps(const struct host *host, int32_t pid, int32_t tid,
					record_sink *sink, void *context);
/* Parses a line of /proc/PID/maps, in place. */
bool parse_maps_line(char *line, struct mmap_record *mmap);
