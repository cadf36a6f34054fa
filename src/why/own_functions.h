/* Finds the innermost named function of the program's own in each of millions of stacks. */
#pragma once

#include "why/analysis.h"

/* It keeps the answer for each caller, of one history at a time. All zeroes is empty. */
struct own_functions {
	const struct stacks *stacks;
	VECTOR(struct own_function) of_stack;
	u32_vector unknown;
};

void own_functions_deinit(struct own_functions *known);
/* Gives "" if there is none. The stacks that it has seen must be held until it is deinitialized. */
MUST_CHECK struct error *own_function_of(struct own_functions *known, struct analysis *analysis,
					 const struct stacks *stacks, uint32_t stack,
					 const char **name);
