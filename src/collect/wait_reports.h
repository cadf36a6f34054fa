/* From what BPF has reported of a wait to its facts. */
#pragma once

#include "bpf/abi.h"
#include "collect/futexes.h"

/* Gives the facts of the time that the thread was blocked. Their resource may be in @resource. */
MUST_CHECK struct error *facts_of_blocking(struct futex_names *futexes, const struct thread *thread,
					   const struct wait_report *report, struct cursor items,
					   struct wait_facts *facts, struct buffer *resource);
/* Gives those of its time on the run queue after that. */
struct wait_facts facts_of_queueing(const struct thread *thread, const struct wait_report *report);
