/* A kill for lack of memory is a sample of the event oom-kill, which has a note for a stack. */
#pragma once

#include "session/session.h"

/* Also tells of it in the session's notes. */
MUST_CHECK struct error *session_add_oom_kill(struct session *session, const struct record *record,
					      struct thread *thread, uint32_t event);

/* Does only that, for a kill whose sample is added in another way. */
MUST_CHECK struct error *session_tell_oom_kill(struct session *session, const struct comm *victim,
					       uint64_t time);

static inline bool event_is_of_oom_kills(const struct event *event)
{
	return event->attr.config == PERF_COUNT_SW_BPF_OUTPUT && !strcmp(event->name, OOM_EVENT);
}
