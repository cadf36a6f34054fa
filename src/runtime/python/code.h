/* Reads the texts and line tables that were copied out of an interpreter. They are untrusted. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* Appends characters of @width bytes each as UTF-8, and a NUL. */
void python_text_decode(struct buffer *out, struct cursor characters, uint8_t width);
/*
 * The line of the instruction at byte @offset, in Python 3.@minor; or 0 if the table ends before.
 */
uint32_t python_line_at(struct cursor table, unsigned minor, int32_t first_line, uint32_t offset);
