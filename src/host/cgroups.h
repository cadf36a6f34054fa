/* The cgroups of this machine. */
#pragma once

#include "host/host.h"

/* The cgroup hierarchy that perf events use, or "". */
struct path host_cgroup_root(const struct host *host);
/* Sends a CGROUP record for each cgroup. */
MUST_CHECK struct error *host_scan_cgroups(const struct host *host, record_sink *sink,
					   void *context);
/* Whether the thread is in the cgroup that the directory @cgroup is, or in one below it. */
bool host_cgroup_holds(const struct host *host, int cgroup, int32_t tid);

/* The hierarchy that has the controller of CPU time, or "". */
struct path host_cpu_cgroup_root(const struct host *host);
/* The nanoseconds for which quotas have ever held back the thread's cgroup and those above it. */
uint64_t host_throttled_time(const struct host *host, const char *root, int32_t tid);
