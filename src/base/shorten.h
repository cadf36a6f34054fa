/* Fitting the name of a function into a column. */
#pragma once

#include "base/buffer.h"

/*
 * Appends @text, shortened to @width columns if it must be. Template arguments go first, innermost
 * before outermost, then scopes, so that overloads stay distinct for as long as possible.
 */
void text_shorten(struct buffer *out, const char *text, size_t width, const char *ellipsis);
