/* Reads a thread's frames from another process, which goes on running meanwhile. */
#pragma once

#include "base/vector.h"
#include "base/workers.h"
#include "runtime/interpreter/abi.h"
#include "runtime/remote.h"

struct walked_stack {
	struct walked_frame frames[MAX_WALKED_FRAMES];
	uint32_t count;
	bool is_cut, is_unreadable;
};

/* An interpreter's own request begins with this. It is all that the worker has. */
struct outside_reading {
	size_t size; /* This is that of the whole request. */
	/* It is called twice in a row, and the two stacks must agree. */
	void (*walk)(struct outside_reading *reading, struct walked_stack *stack, bool is_first);
	struct remote memory;
	struct walked_stack stack;

	/* With @defines, a walk copies each piece of code that is not among the @known. */
	bool defines;
	uint64_t known[2 * MAX_WALKED_FRAMES];
	size_t known_count;
	VECTOR(struct code_definition) definitions;
	struct error *error;
};

/* These two are for a walk that has met some code. */
bool outside_wants_definition(struct outside_reading *reading, uint64_t code);
void outside_add_definition(struct outside_reading *reading,
			    const struct code_definition *definition);

/* The callbacks run on the caller's thread. */
struct code_sink {
	bool (*is_known)(void *context, uint64_t code);
	struct error *(*define)(void *context, const struct code_definition *definition);
	void *context;
};

/*
 * Fills in the stack. It has no frames if the memory may not be read or does not answer, or if two
 * walks in a row do not agree on the functions.
 */
MUST_CHECK struct error *outside_read(struct workers *workers, struct outside_reading *reading,
				      const struct code_sink *codes);
