/*
 * Everything that capture asks of the kernel, so that a test can play another one. Those that give
 * a number return a negated errno value when they fail.
 */
#pragma once

#include "base/linux_abi.h"
#include "bpf/loader.h"

#define ALL_TASKS (-1)
#define NO_GROUP (-1)

/* The arguments of perf_event_open(2) that follow the attributes. */
struct event_place {
	int32_t task; /* a thread, ALL_TASKS, or a cgroup's directory */
	uint32_t cpu;
	int group;
	bool is_cgroup;
};

struct kernel {
	int (*open)(const struct kernel *kernel, const struct perf_event_attr *attr,
		    struct event_place place);
	void (*close)(const struct kernel *kernel, int fd);
	int (*ioctl)(const struct kernel *kernel, int fd, unsigned long request,
		     uintptr_t argument);
	ssize_t (*read)(const struct kernel *kernel, int fd, void *bytes, size_t size);
	int (*map)(const struct kernel *kernel, int fd, size_t size, bool writable, void **memory);
	void (*unmap)(const struct kernel *kernel, void *memory, size_t size);
	/* Makes @epoll readable whenever the ring of @fd passes its watermark. */
	int (*subscribe)(const struct kernel *kernel, int epoll, int fd);
	/* Whether the task of @fd, which must have a ring, and all its children have exited. */
	bool (*hung_up)(const struct kernel *kernel, int fd);
	/* Raises the limit on open files as far as it goes, and returns it. */
	uint64_t (*raise_file_limit)(const struct kernel *kernel);
	/* By the records' clock. */
	uint64_t (*now)(const struct kernel *kernel);
	uint64_t (*wall_time)(const struct kernel *kernel);
	struct error *(*open_bpf)(const struct kernel *kernel, uint32_t cpus, struct bpf **bpf);
};

extern const struct kernel real_kernel;

/* Opens an event only to see whether it can be done. Returns 0 or an errno value. */
int kernel_try(const struct kernel *kernel, const struct perf_event_attr *attr,
	       struct event_place place);
