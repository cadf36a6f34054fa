/* Reads a thread's Python frames from another process, which goes on running meanwhile. */
#pragma once

#include "base/workers.h"
#include "runtime/python/abi.h"

struct python_stack {
	struct python_frame frames[MAX_PYTHON_FRAMES];
	uint32_t count;
	bool is_cut;
};

struct outside_request {
	int32_t pid, inner_tid; /* the latter as the thread itself has it */
	struct python_runtime runtime;
	uint64_t salt;
	uint64_t stack_pointer;	 /* or 0 */
	uint64_t thread_pointer; /* 0 at first; kept for the next request about this thread */

	bool (*is_known)(void *context, uint64_t code);
	struct error *(*define)(void *context, const struct python_definition *definition);
	void *context;
};

/*
 * Gives no frames if it may not read, if the memory does not answer, or if two walks in a row do
 * not agree on the functions. The callbacks run on the caller's thread.
 */
MUST_CHECK struct error *python_read_remote_stack(struct workers *workers,
						  struct outside_request *request,
						  struct python_stack *stack);
