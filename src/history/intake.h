/*
 * Holds the chains of the newest samples until there are enough to intern side by side, which hides
 * most of the time that is spent waiting for memory.
 */
#pragma once

#include "history/stacks.h"

struct slice;

/* All zeroes is empty. */
struct intake {
	struct hashed_chain chains[MAX_PREFETCHED_CHAINS];
	/* For each chain, the sample that lacks its stack so far. */
	struct {
		struct slice *slice;
		size_t index;
		uint32_t *copy; /* Unless it is NULL, it gets the stack's id too. */
	} samples[MAX_PREFETCHED_CHAINS];
	size_t count;
	VECTOR(struct frame_key) frames;
	VECTOR(uint64_t) hashes;
};

void intake_deinit(struct intake *intake);
/*
 * Copies the chain of the sample that is about to be appended to @slice. Its binaries and script
 * functions must last until the next flush. After a failure the chain has not been taken.
 */
MUST_CHECK struct error *intake_add(struct intake *intake, struct stacks *stacks,
				    struct slice *slice, struct chain chain,
				    const struct thread *thread);
/*
 * Returns the hash of the chain that was added last. The next flush writes the id of its stack to
 * @id, without a reference.
 */
static inline uint64_t intake_tell_stack(struct intake *intake, uint32_t *id)
{
	intake->samples[intake->count - 1].copy = id;
	return *intake->chains[intake->count - 1].hashes;
}

/* Gives each waiting sample its stack. After a failure, those that have none are still waiting. */
MUST_CHECK struct error *intake_flush(struct intake *intake, struct stacks *stacks);
