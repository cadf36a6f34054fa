/*
 * Interns the stacks of samples a batch at a time. Finding one stack is a chain of cache misses,
 * each waiting for the one before; the chains of a batch are followed side by side.
 */
#pragma once

#include "history/stacks.h"

#define INTAKE_BATCH 256

struct slice;

/* A sample that is in its slice, and does not have its stack yet. */
struct arrival {
	struct slice *slice;
	size_t sample;
	uint32_t first_step; /* in intake->steps */
	uint32_t left;	     /* steps that are not part of @known */
	uint32_t known;	     /* the stack of its outermost steps, or 0 */
};

/* All zeroes is empty. */
struct intake {
	struct arrival arrivals[INTAKE_BATCH];
	size_t count;
	u32_vector steps; /* no frame may be released before a flush, as these hold none */
};

void intake_deinit(struct intake *intake);

/* Takes the chain of the next sample. Flushes a batch that is full. */
MUST_CHECK struct error *intake_prepare(struct intake *intake, struct stacks *stacks,
					struct chain chain, const struct thread *thread);
/* That sample is now the last of @slice. */
void intake_add(struct intake *intake, struct slice *slice, struct chain chain);
/* Gives each waiting sample its stack. */
MUST_CHECK struct error *intake_flush(struct intake *intake, struct stacks *stacks);
