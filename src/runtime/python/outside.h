/* Reads a thread's Python frames from another process, which goes on running meanwhile. */
#pragma once

#include "runtime/interpreter/outside.h"
#include "runtime/python/abi.h"

struct python_stack {
	struct walked_stack walked;
	bool waits_for_gil;
	struct python_thread_name name; /* It is read if it is wanted. */
	uint32_t name_size;		/* This is that of its item, or 0. */
};

struct outside_request {
	struct remote_source memory;
	int32_t inner_tid; /* as the thread itself has it */
	struct python_runtime runtime;
	uint64_t salt;
	uint64_t stack_pointer, futex; /* Either may be 0. */
	/* These are 0 at first, and are to be kept for the next request about this thread. */
	uint64_t descriptor, state;
	uint64_t other_state; /* That of the process's thread which was found last is a hint. */
	bool wants_name;
	struct code_sink codes;
};

/* See outside_read(). */
MUST_CHECK struct error *python_read_remote_stack(struct workers *workers,
						  struct outside_request *request,
						  struct python_stack *stack);
