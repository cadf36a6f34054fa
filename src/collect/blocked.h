/* Takes the stack of a thread that is not running, through /proc. The thread is not disturbed. */
#pragma once

#include "collect/collector.h"

struct blocked_thread {
	struct span_site site; /* If it has a stack, it is the caller's to release. */
	struct wait_facts facts;
	uint32_t cpu;
};

/*
 * Gives a site in the collector's event. It gives no stack if the thread is runnable, or has moved
 * meanwhile. The thread's memory is read only where stacks may be copied.
 */
MUST_CHECK struct error *look_at_thread(struct collector *collector, struct thread *thread,
					struct blocked_thread *found);
/* Gives a site of one unknown frame, for time on the run queue. */
MUST_CHECK struct error *queued_site_of(struct collector *collector, struct thread *thread,
					struct span_site *site);
