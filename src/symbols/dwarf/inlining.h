/* Whether the functions that a compiler has inlined into a binary can be named. */
#pragma once

#include "symbols/binary.h"

/*
 * Says why they cannot and what to do, or gives NULL: if they can, if the binary is of a kind that
 * has no debug information, or if its file does not answer in time. It reads no DWARF, so it is
 * quick.
 */
const char *binary_why_no_inlines(struct binary *binary);
