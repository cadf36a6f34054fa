/*
 * Bounds-checked reading of bytes that come from outside. A read past the end gives zeroes and
 * sets @overrun for good, so a parser reads a whole structure and checks once.
 */
#pragma once

#include <byteswap.h>
#include <string.h>

#include "base/macros.h"

struct cursor {
	const uint8_t *at;
	size_t left;
	bool swap; /* the bytes are in the other byte order */
	bool overrun;
};

static inline struct cursor cursor_over(const void *bytes, size_t size, bool swap)
{
	return (struct cursor){ .at = bytes, .left = size, .swap = swap };
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->overrun = true;
	cursor->left = 0;
}

/* Steps over @size bytes and returns them, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t size)
{
	const uint8_t *bytes = cursor->at;

	if (UNLIKELY(size > cursor->left)) {
		cursor_fail(cursor);
		return NULL;
	}
	if (size)
		cursor->at += size;
	cursor->left -= size;
	return bytes;
}

static inline const void *cursor_take_array(struct cursor *cursor, uint64_t count, size_t item_size)
{
	uint64_t size;

	if (__builtin_mul_overflow(count, item_size, &size)) {
		cursor_fail(cursor);
		return NULL;
	}
	return cursor_take(cursor, size);
}

/* Steps over @size bytes and returns a cursor on them alone. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t size)
{
	const void *bytes = cursor_take(cursor, size);

	return (struct cursor){ bytes, bytes ? size : 0, cursor->swap, cursor->overrun };
}

static inline void cursor_copy(struct cursor *cursor, void *to, size_t size)
{
	const void *bytes = cursor_take(cursor, size);

	if (bytes)
		memcpy(to, bytes, size);
	else
		memset(to, 0, size);
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
	uint8_t value;

	cursor_copy(cursor, &value, sizeof(value));
	return value;
}

#define DEFINE_CURSOR_READ(bits)                                                                   \
	static inline uint##bits##_t cursor_u##bits(struct cursor *cursor)                         \
	{                                                                                          \
		uint##bits##_t value;                                                              \
		cursor_copy(cursor, &value, sizeof(value));                                        \
		return UNLIKELY(cursor->swap) ? bswap_##bits(value) : value;                       \
	}

DEFINE_CURSOR_READ(16)
DEFINE_CURSOR_READ(32)
DEFINE_CURSOR_READ(64)

/* A NUL-terminated string, or "" if there is no terminator. */
static inline const char *cursor_string(struct cursor *cursor)
{
	const uint8_t *end = cursor->left ? memchr(cursor->at, 0, cursor->left) : NULL;

	if (!end) {
		cursor_fail(cursor);
		return "";
	}
	return cursor_take(cursor, end - cursor->at + 1);
}

/* Steps over the bytes of @text if they come next. */
static inline bool cursor_skip(struct cursor *cursor, const char *text)
{
	size_t size = strlen(text);

	return cursor->left >= size && !memcmp(cursor->at, text, size) && cursor_take(cursor, size);
}

/* LEB128: seven bits a byte, lowest first. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
	uint64_t value = 0;

	if (cursor->left && *cursor->at < 0x80) {
		cursor->left--;
		return *cursor->at++;
	}
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(cursor);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	cursor_fail(cursor);
	return 0;
}

/* Reads what buffer_near() has written. */
static inline uint64_t cursor_near(struct cursor *cursor, uint64_t base)
{
	uint64_t zigzag = cursor_varint(cursor);

	return base + (zigzag >> 1 ^ -(zigzag & 1));
}
