/* Takes the stack of a thread that is not running, through /proc. The thread is not disturbed. */
#pragma once

#include "collect/wait_lookups.h"

struct blocked_thread {
	struct span_site site; /* If it has a stack, it is the caller's to release. */
	enum thread_state state;
	bool is_stall;
	uint32_t cpu;
};

/*
 * Gives a site in the collector's event. It gives no stack if the thread is runnable, or has moved
 * meanwhile. The thread's memory is read only where stacks may be copied.
 */
MUST_CHECK struct error *look_at_thread(struct collector *collector, struct wait_lookups *lookups,
					struct thread *thread, uint64_t since,
					struct blocked_thread *found);
/* Gives a site of one unknown frame, for time on the run queue of @cpu. */
MUST_CHECK struct error *queued_site_of(struct collector *collector, struct thread *thread,
					uint32_t cpu, bool is_throttled, struct span_site *site);
/* Looks up the holder in @facts again, for a thread that has not run @since it was last looked at.
 */
MUST_CHECK struct error *look_at_holder(struct collector *collector, struct wait_lookups *lookups,
					struct thread *thread, uint64_t since,
					struct wait_facts *facts);
