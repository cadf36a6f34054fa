/*
 * Fitting a text into a column. Each text_shorten function appends its text, which must have been
 * escaped, in at most @width columns, with @ellipsis in the place of every part that it leaves out.
 */
#pragma once

#include "base/buffer.h"
#include "base/units.h"

/*
 * For the name of a function, in any language. The return type and the import path go first, then
 * template arguments, parameters and outer scopes. The function's own name goes last.
 */
void text_shorten(struct buffer *out, const char *text, size_t width, const char *ellipsis);
/*
 * The same for a name that would look like @rivals, a list that ends with NULL. A short ending and
 * the words in which it differs from them are kept, even at the cost of the end of its own name.
 */
void text_shorten_apart(struct buffer *out, const char *text, const char *const *rivals,
			size_t width, const char *ellipsis);
/*
 * For a command line or a process title. Directories go first, then the options before the script,
 * then the words at the end. An option and the word after it go together.
 */
void text_shorten_command(struct buffer *out, const char *text, size_t width, const char *ellipsis);
/* For a text whose two ends tell the most, as a path's do. */
void text_shorten_middle(struct buffer *out, const char *text, size_t width, const char *ellipsis);
void text_shorten_end(struct buffer *out, const char *text, size_t width, const char *ellipsis);

/* These give at most @size bytes of any @text, with CUT_MARK in its middle if it is longer. */
void text_abridge(struct buffer *out, const char *text, size_t size);
struct sentence text_abridged(const char *text, size_t size);

struct text_span {
	size_t from, to; /* These are offsets in bytes. */
};

/* Finds the function's own name: Total in shop/cart.(*Cart).Total.func1. Empty without memory. */
struct text_span symbol_own_name(const char *text);
/* Appends @symbol without its version, as in @GLIBC_2.2.5. That is for people, never for files. */
void symbol_for_reading(struct buffer *out, const char *symbol);
