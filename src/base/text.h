/*
 * Untrusted text. Names come from other people's processes and files, so they are bytes of no known
 * encoding until they pass through here.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* Where text is going. In each, a byte that is no printable UTF-8 is spelled \xNN. */
enum text_style {
	TEXT_PLAIN,
	TEXT_ASCII, /* for a terminal that does not speak UTF-8 */
	TEXT_TSV,
	TEXT_JSON,   /* the inside of a string */
	TEXT_XML,    /* content or attribute value */
	TEXT_FOLDED, /* one frame of a folded stack */
};

void text_escape(struct buffer *out, const char *text, enum text_style style);

/* Decodes one UTF-8 character and returns its length, or 0 for an invalid sequence. */
size_t text_decode(const char *text, uint32_t *character);

/* Appends characters of @width bytes each as UTF-8, and a NUL. Two bytes are taken for UTF-16. */
void text_from_units(struct buffer *out, struct cursor units, uint8_t width);

/* Where the terminal's ellipsis is not at hand, this stands for what has been left out. */
#define CUT_MARK "..."

static inline bool is_continuation_byte(char byte)
{
	return (byte & 0xc0) == 0x80;
}

/* The offset of the character that byte @at of @text belongs to. */
size_t text_boundary(const char *text, size_t at);
/* Ends @text in CUT_MARK. It has filled its @size bytes, and there was more. */
void text_mark_cut(char *text, size_t size);

/* The rest take text that has been escaped. Widths are terminal columns. */
/* Steps over one character and returns its width. */
size_t text_step(const char **text);
size_t text_width(const char *text);
/* How many bytes of @text fit in @width columns. */
size_t text_prefix(const char *text, size_t width);
/* The length of an operator's name at @text, whose angle brackets are not a template's. */
size_t operator_length(const char *text);

static inline bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static inline bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && !strcmp(text + length - suffix_length, suffix);
}

/* This makes a list for the next five. */
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The lists of these five end with NULL. */
static inline bool is_among(const char *text, const char *const *list)
{
	while (*list && strcmp(text, *list) != 0)
		list++;
	return *list;
}

static inline bool starts_with_any(const char *text, const char *const *list)
{
	while (*list && !starts_with(text, *list))
		list++;
	return *list;
}

static inline bool ends_with_any(const char *text, const char *const *list)
{
	while (*list && !ends_with(text, *list))
		list++;
	return *list;
}

static inline bool contains_any(const char *text, const char *const *list)
{
	while (*list && !strstr(text, *list))
		list++;
	return *list;
}

/* The list is of globs. */
bool matches_any(const char *text, const char *const *list);

static inline const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* Copies as much as fits, and always terminates. */
static inline void text_copy(char *to, size_t size, const char *from)
{
	size_t length = MIN(strlen(from), size - 1);

	memcpy(to, from, length);
	to[length] = '\0';
}
