/*
 * Decides which processes get stack copies under --call-graph auto. A process has them from its
 * start, loses them once frame pointers have given whole stacks for a while, and gets them back at
 * the first stack that needed one.
 */
#pragma once

#include "capture/capture.h"
#include "session/chain.h"

/* What is known of a process that has been sampled lately. */
struct copy_claim {
	int32_t pid, tid;
	uint64_t serial, executed; /* of the process, which tell when it is another program */
	uint64_t sampled_at;
	uint64_t recent_samples; /* halved at each review; the busiest get second samplers first */
	struct copy_grant granted;
	uint32_t calm, patience;   /* samples in a row that needed no copy, and how many end them */
	uint32_t missed, outgrown; /* stacks that were cut for lack of a copy, or at its end */
	uint32_t bytes, sampler;
	bool is_outgrown, is_pinned, is_refused;
	uint64_t switches, switches_read_at;
	int32_t switching_tid;
};

/* Start with all zeroes after the first two. */
struct stack_copies {
	struct capture *capture;
	struct session *session;
	VECTOR(struct copy_claim) claims;
	struct map claim_by_pid; /* index + 1 */
	uint64_t reviewed_at;
};

void stack_copies_deinit(struct stack_copies *copies);

/* A thread with a second sampler is sampled twice, and only one sampler's samples count. */
bool is_duplicate_sample(const struct stack_copies *copies, struct thread *thread,
			 const struct record *record);
MUST_CHECK struct error *stack_copies_note(struct stack_copies *copies, const struct thread *thread,
					   const struct record *record,
					   struct chain_outcome outcome);
/* Acts on what has been noted. Call it after each poll. */
MUST_CHECK struct error *stack_copies_review(struct stack_copies *copies, uint64_t now);
/* The user wants copies for this process, whatever they cost. This works in any mode. */
MUST_CHECK struct error *stack_copies_insist(struct stack_copies *copies, int32_t pid);
