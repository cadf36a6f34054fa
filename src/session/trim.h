/*
 * All waits end in the same few functions of the C library and the kernel, and so do all
 * allocations. So the stack that is shown of them ends in the program's own function.
 */
#pragma once

#include "history/stacks.h"

/* Shortens @chain from its leaf. If that changes it, an empty @native gets all of it. */
void trim_to_program(struct chain *chain, struct chain *native);
