/*
 * Follows the waits of a live target's threads. BPF reports a wait only when it ends, so slices
 * stay open for WAIT_LAG, and a thread that has been silent for half of that is looked up in /proc.
 * Without BPF, /proc is all there is, and each thread is looked at again and again.
 */
#pragma once

#include "capture/capture.h"
#include "collect/processes.h"
#include "history/history.h"
#include "host/tasks.h"

#define WAIT_LAG (300 * MILLISECOND)

struct waiter {
	struct comm *comm;	/* held, and its thread with it */
	struct open_span *wait; /* or NULL */
	uint64_t since; /* the start of that; or else up to when its time is accounted for */
	uint64_t looked_at;
	struct task_times times; /* as of then */
	int64_t owed; /* without BPF: time that it has been blocked in places that were not seen */
	int fd;	      /* for its times, or -1 */
	uint32_t cpu;
	bool is_stall;
};

/* Start with all zeroes after the first four. */
struct waits {
	struct session *session;
	struct capture *capture;
	struct process_watch *processes;
	bool may_copy;
	bool is_sampled; /* by BPF */
	VECTOR(struct waiter) waiters;
	struct map waiter_by_tid; /* index + 1 */
	size_t next_to_check, open_files, file_limit;
	uint64_t began, due, reviewed_at, reported;
	uint64_t longest_stall; /* of those that have ended since it was last asked for */
};

void waits_deinit(struct waits *waits);
MUST_CHECK struct error *waits_begin(struct waits *waits);

static inline bool waits_are_on(const struct waits *waits)
{
	return waits->began;
}

/* For a record about a task or its maps, after the machine has it. */
MUST_CHECK struct error *waits_note_record(struct waits *waits, const struct record *record);
/* For a sample of any event. One that is of a wait is added to the history. */
MUST_CHECK struct error *waits_note_sample(struct waits *waits, const struct record *record,
					   struct thread *thread);
/* When waits_check() is due between polls, or UINT64_MAX. */
uint64_t waits_deadline(const struct waits *waits);
/* Looks at the threads. Call it too after each poll, with all records up to @known taken in. */
MUST_CHECK struct error *waits_check(struct waits *waits, uint64_t now, uint64_t known);
/* Sampling has ended. */
MUST_CHECK struct error *waits_finish(struct waits *waits, uint64_t now);
/* The longest that has gone on since the last call; see is_stall(). None from before the start. */
uint64_t waits_take_longest_stall(struct waits *waits, uint64_t now);
