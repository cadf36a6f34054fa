/*
 * Decides which processes get stack copies under --call-graph auto. A process has them from its
 * start, loses them once frame pointers have given whole stacks for a while, and gets them back at
 * the first stack that needed one. Within COPY_BUDGET, the busiest come first.
 */
#pragma once

#include "capture/capture.h"
#include "session/chain.h"

/* Bytes of copies that some samples would take. */
struct demand {
	uint64_t samples, copied_samples, copied_bytes; /* since the last review */
	double rate, size;				/* samples a second, and bytes of each */
	struct copy_grant granted;
};

/* What is known of a process that has been sampled lately. */
struct copy_claim {
	int32_t pid, tid;
	uint64_t serial, executed; /* of the process, which tell when it is another program */
	uint64_t sampled_at;
	struct demand demand;
	uint32_t calm, patience;   /* samples in a row that needed no copy, and how many end them */
	uint32_t missed, outgrown; /* stacks that were cut for lack of a copy, or at its end */
	uint32_t bytes, sampler;
	bool is_reviewed, is_outgrown, is_pinned, is_refused;
	uint64_t switches, switches_read_at;
	int32_t switching_tid;
};

/* Start with all zeroes after the first two. */
struct stack_copies {
	struct capture *capture;
	struct session *session;
	VECTOR(struct copy_claim) claims;
	struct map claim_by_pid; /* index + 1 */
	struct demand newcomers; /* of the processes that have no grant of their own yet */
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

/* The share of a demand that fits into @bytes_left a second, which it takes from there. */
uint32_t share_of_budget(const struct demand *demand, double *bytes_left);
