/* What /proc and /sys say about this machine. */
#pragma once

#include "base/cpu_set.h"
#include "base/file.h"
#include "base/units.h"
#include "record/recording.h"

struct workers;

/* Where the kernel's file systems are. Tests point this at trees of their own. */
struct host {
	const char *proc, *sys;
	/* For the reads that a target can hold up. With NULL they have no deadline. */
	struct workers *workers;
};

#define THIS_HOST ((struct host){ .proc = "/proc", .sys = "/sys" })

/* @which is "online", "present" or "possible". */
MUST_CHECK struct error *host_cpus(const struct host *host, const char *which,
				   struct cpu_set *cpus);
/* A number in /proc/sys/kernel, or @fallback. */
int64_t host_setting(const struct host *host, const char *name, int64_t fallback);
/* Visits the lines of a file in /proc. None if it cannot be opened. */
MUST_CHECK struct error *host_read_lines(const struct host *host, const char *name,
					 line_visitor *visit, void *context);
/* Fills in the names, sizes and clocks of the machine. */
MUST_CHECK struct error *host_describe(const struct host *host, struct recording *recording);
/* How far CLOCK_MONOTONIC is ahead of the kernel's own in this process's time namespace. */
int64_t host_clock_offset(const struct host *host);
/* Nanoseconds that each CPU below @count has not been idle since boot. */
MUST_CHECK struct error *host_busy_times(const struct host *host, uint64_t *busy, size_t count);

/*
 * Sets @name if /etc/passwd has the user. A directory service could stall ptop, and is not asked.
 */
MUST_CHECK struct error *host_user_name(uint32_t uid, struct label *name);

/* Where a file system of @type is mounted, with @option if that is not NULL; or "". */
struct path host_find_mount(const struct host *host, const char *type, const char *option);
