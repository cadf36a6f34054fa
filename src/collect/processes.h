/* Keeps the users, command lines and resident memory of a live target's processes up to date. */
#pragma once

#include "session/process_items.h"

/* Start with all zeroes after the first two. */
struct process_watch {
	struct session *session;
	bool reads_cmdlines;
	struct map user_names; /* by uid; owned */
	i32_vector busy;       /* the processes that were sampled, or grew, since the last round */
	size_t next_slot;      /* of the others, which take turns */
	uint64_t measured_at;
};

void process_watch_deinit(struct process_watch *watch);
/* Call it before each sample is added. */
MUST_CHECK struct error *process_watch_note_sample(struct process_watch *watch,
						   const struct record *record,
						   struct thread *thread);
/* Call it after each poll. */
MUST_CHECK struct error *process_watch_measure(struct process_watch *watch, uint64_t now);
