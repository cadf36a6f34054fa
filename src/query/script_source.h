/* What ptop can tell from the text of a source file, in any language. Lines count from 1. */
#pragma once

#include "base/vector.h"

/* Whether the function or class of that qualified name, or its decorator, is at line @first. */
bool script_begins_at(const text_vector *lines, uint32_t first, const char *name);
/* Gives the line at which that function begins if its first statement is at line @first, or 0. */
uint32_t script_header_before(const text_vector *lines, uint32_t first, const char *name);
/* Whether there is such a line, with more than a comment. */
bool script_has_code_at(const text_vector *lines, uint32_t number);
/* The last line of the block that begins at line @first, which may be that of a decorator. */
uint32_t script_block_end(const text_vector *lines, uint32_t first);
