/* The two collectors of the time that a live target's threads spend off a CPU. */
#pragma once

#include "collect/collector.h"

/* BPF reports each wait when it ends, and /proc tells of those that go on. */
extern const struct collector_ops bpf_waits_collector;
/* Without BPF, /proc is all there is, and each thread is looked at again and again. */
extern const struct collector_ops proc_waits_collector;

/* Adds the event of waits, and starts whichever collector can run. Call it at most once. */
MUST_CHECK struct error *waits_begin(struct collectors *all);
/* Gives the longest stall that has gone on since the last call; see wait_is_stall(). */
uint64_t waits_take_longest_stall(struct collectors *all);
