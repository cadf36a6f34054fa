/* HotSpot's attach mechanism, as far as is needed to have it write its perf map. */
#pragma once

#include "host/host.h"

/*
 * Waits for up to a few seconds, so it belongs on a worker. The first time, this sends SIGQUIT, but
 * only to a HotSpot launcher that is seen to be waiting for it. @start_time is from
 * host_task_start_time().
 */
MUST_CHECK struct error *jvm_write_perf_map(const struct host *host, int32_t pid,
					    uint64_t start_time);
