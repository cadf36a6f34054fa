/* Tells a program's own code from the libraries and runtimes below it, by paths and names alone. */
#pragma once

#include "history/stacks.h"

enum code_origin {
	CODE_OF_SYSTEM, /* It is the kernel's, a language's runtime or its standard library. */
	CODE_OF_LIBRARY,
	CODE_OF_PROGRAM,
};

struct frame_origin {
	enum code_origin origin;
	const char *name; /* This is "" unless the function has a name. */
	bool is_pending;  /* Its name is still loading, and may change its origin. */
};

MUST_CHECK struct error *frame_origin(struct frame *frame, struct frame_origin *origin);

/* Remembers the answers for one history, until that changes. All zeroes is empty. */
struct own_code {
	struct map stacks;
	bool is_pending;
};

/*
 * Moves @stack up to its innermost frame of the program's own, if it has one. In a stack with an
 * interpreter's frames, only those can be the program's own.
 */
MUST_CHECK struct error *fold_libraries(struct own_code *known, const struct stacks *stacks,
					uint32_t *stack);
bool stack_has_script(const struct stacks *stacks, uint32_t stack);
