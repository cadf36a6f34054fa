/* The user, command line and resident memory of processes, as measured or as a file tells them. */
#pragma once

#include "session/session.h"

/* The bytes that the process had when it was last measured, or 0. */
static inline uint64_t process_rss(const struct process *process)
{
	return process->rss ? process->rss->span.value : 0;
}

/*
 * The thread's process has @bytes from @time on, or with 0 has ended. Unless its birth was seen, it
 * is taken to have had as many before its first reading.
 */
MUST_CHECK struct error *session_set_rss(struct session *session, struct thread *thread,
					 uint64_t time, uint64_t bytes);
/* Ends the memory of the processes that have gone without an EXIT record of their leader. */
MUST_CHECK struct error *session_sweep_rss(struct session *session);
/* Ends every size at @time. A process that gets one again is taken to have had it since then. */
MUST_CHECK struct error *session_lapse_rss(struct session *session, uint64_t time);

/* Takes in what the items of a saved sample tell of its process. */
MUST_CHECK struct error *read_process_items(struct session *session, const struct record *record,
					    struct thread *thread);
