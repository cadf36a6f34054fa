/* Takes the stack of a thread that is not running, through /proc. The thread is not disturbed. */
#pragma once

#include "history/history.h"
#include "session/session.h"

struct blocked_thread {
	struct span_site site; /* the caller's to release, if it has a stack */
	struct wait_facts facts;
	uint32_t cpu;
};

/*
 * Gives no stack if the thread has moved meanwhile. One that is running or queued tells nothing of
 * where it is, so it gets one unknown frame. Its memory is read only if @may_copy.
 */
MUST_CHECK struct error *look_at_thread(struct session *session, struct thread *thread,
					bool may_copy, struct blocked_thread *found);
/* A site of one unknown frame, for time on the run queue. */
MUST_CHECK struct error *queued_site_of(struct session *session, struct thread *thread,
					struct span_site *site);
