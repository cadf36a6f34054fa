/* Reads the line tables that were copied out of an interpreter. They are untrusted. */
#pragma once

#include "base/cursor.h"

/*
 * The line of the instruction at byte @offset, in Python 3.@minor; or 0 if the table ends before.
 */
uint32_t python_line_at(struct cursor table, unsigned minor, int32_t first_line, uint32_t offset);
