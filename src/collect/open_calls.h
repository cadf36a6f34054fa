/*
 * Pairs the hits on a function's entry and on its returns. A call is known by its stack pointer and
 * its return address, and not by its thread, so it may recurse or move to another thread. One that
 * leaves by an exception or a longjmp is counted without a length.
 */
#pragma once

#include "bpf/probe_abi.h"
#include "session/session.h"

/* Fill in the first two, and zero the rest. */
struct open_calls {
	struct session *session;
	uint32_t event;

	struct map
		by_frame;  /* A list of the calls that share a frame, as a tail call makes them. */
	struct map depths; /* By goroutine, so many calls are open. */
};

void open_calls_deinit(struct open_calls *calls);

/* Takes a hit of @thread. Those of one thread must come in order. */
MUST_CHECK struct error *open_calls_add_hit(struct open_calls *calls, struct thread *thread,
					    const struct probe_hit *hit);
/*
 * Shows the calls that have lasted until @known, by which all hits have been added, as open spans.
 * Gives up those that have turned out to be gone.
 */
MUST_CHECK struct error *open_calls_review(struct open_calls *calls, uint64_t known);
/* Ends them all: as unfinished at @time, or, if hits @were_lost, as calls whose end is not known.
 */
MUST_CHECK struct error *open_calls_end(struct open_calls *calls, uint64_t time, bool were_lost);
