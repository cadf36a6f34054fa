/*
 * Interns the stacks of samples a batch at a time. Finding one stack is a chain of cache misses,
 * each waiting for the one before; the chains of a batch are followed side by side.
 */
#pragma once

#include "history/stacks.h"
#include "machine/machine.h"

#define INTAKE_BATCH 32

struct slice;

/* A sample that is in its slice, and does not have its stack yet. */
struct arrival {
	struct slice *slice;
	size_t sample;
	const struct thread *thread; /* held by the sample's context */
	uint32_t first_frame;	     /* in intake->frames */
	uint32_t left;		     /* frames that are not part of @known */
	uint32_t known;		     /* the stack of its outermost frames, or 0 */
};

/* All zeroes is empty. */
struct intake {
	struct arrival arrivals[INTAKE_BATCH];
	size_t count;
	VECTOR(struct frame_key) frames;
	VECTOR(struct mapping *) held; /* a process may unmap them before the batch is full */
};

void intake_deinit(struct intake *intake);

/* For one more stack of @depth frames. Flushes a batch that is full. */
MUST_CHECK struct error *intake_make_room(struct intake *intake, struct stacks *stacks,
					  size_t depth);
/* Copies the frames: at least one, innermost first. Sets the arrival's first_frame and left. */
void intake_add(struct intake *intake, struct arrival arrival, const struct frame_key *frames,
		size_t depth);
/* Gives each waiting sample its stack. */
MUST_CHECK struct error *intake_flush(struct intake *intake, struct stacks *stacks);
