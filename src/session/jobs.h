/* Keeps the users, command lines and resident memory of a live target's processes up to date. */
#pragma once

#include "session/session.h"

/* Start with all zeroes after the first two. */
struct jobs {
	struct session *session;
	bool reads_cmdlines;
	struct map user_names; /* by uid; owned */
	i32_vector busy;       /* the processes that were sampled, or grew, since the last round */
	size_t next_slot;      /* of the others, which take turns */
	uint64_t measured_at;
};

void jobs_deinit(struct jobs *jobs);
/* Call it before each sample is added. */
MUST_CHECK struct error *jobs_note_sample(struct jobs *jobs, const struct record *record,
					  struct thread *thread);
/* Call it after each poll. */
MUST_CHECK struct error *jobs_measure(struct jobs *jobs, uint64_t now);

/* For any session: the process has @bytes from @time on. */
MUST_CHECK struct error *session_note_resident(struct session *session, struct thread *thread,
					       uint64_t time, uint64_t bytes);
/* For a file: takes in what a sample's annex tells of its process. */
MUST_CHECK struct error *read_saved_job(struct session *session, const struct record *record,
					struct thread *thread);
