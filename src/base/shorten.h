/* Fitting the name of a function into a column. The texts must have been escaped. */
#pragma once

#include "base/buffer.h"

/*
 * Appends @text, shortened to @width columns if it must be. The return type goes first, then
 * template arguments, parameters, clone suffixes and outer scopes, so the type and the function
 * last.
 */
void text_shorten(struct buffer *out, const char *text, size_t width, const char *ellipsis);
/* For a text that would look like @rival: ends in a bar, and the part from where the two differ. */
void text_shorten_apart(struct buffer *out, const char *text, const char *rival, size_t width,
			const char *ellipsis);
/* Appends @symbol without its version, as in @GLIBC_2.2.5. That is for people, never for files. */
void symbol_for_reading(struct buffer *out, const char *symbol);
/* For a text whose two ends tell the most, as a path's do. */
void text_shorten_middle(struct buffer *out, const char *text, size_t width, const char *ellipsis);
/* For a command line: directories go first, then options, then all that looks like no file. */
void text_shorten_command(struct buffer *out, const char *text, size_t width, const char *ellipsis);
