/* What samples tell of their processes. */
#pragma once

#include "session/session.h"

/* For any session: the process has @bytes from @time on. */
MUST_CHECK struct error *session_note_resident(struct session *session, struct thread *thread,
					       uint64_t time, uint64_t bytes);
/* For a file: takes in what a sample's items tells of its process. */
MUST_CHECK struct error *read_saved_job(struct session *session, const struct record *record,
					struct thread *thread);
