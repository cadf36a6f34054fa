/*
 * Building bytes or text in memory. All zeroes is an empty buffer. A failed allocation sets @failed
 * for good, so a writer appends a whole structure and checks once.
 */
#pragma once

#include <string.h>

#include "base/error.h"

struct buffer {
	char *data;
	size_t size, capacity;
	bool failed;
};

#define AUTO_BUFFER AUTO(buffer_deinit)

void buffer_deinit(struct buffer *buffer);
bool buffer_grow(struct buffer *buffer, size_t extra);

/* Room for @size more bytes and a terminator, or NULL. The caller adds what it uses to size. */
static inline char *buffer_room(struct buffer *buffer, size_t size)
{
	if (UNLIKELY(buffer->capacity - buffer->size <= size) && !buffer_grow(buffer, size))
		return NULL;
	return buffer->data + buffer->size;
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
	char *room = buffer_room(buffer, size);

	if (room && size) {
		memcpy(room, bytes, size);
		buffer->size += size;
	}
}

#define DEFINE_BUFFER_WRITE(bits)                                                                  \
	static inline void buffer_u##bits(struct buffer *buffer, uint##bits##_t value)             \
	{                                                                                          \
		buffer_add(buffer, &value, sizeof(value));                                         \
	}

DEFINE_BUFFER_WRITE(8)
DEFINE_BUFFER_WRITE(16)
DEFINE_BUFFER_WRITE(32)
DEFINE_BUFFER_WRITE(64)

static inline void buffer_puts(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

/* With its terminator. */
static inline void buffer_string(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text) + 1);
}

void buffer_varint(struct buffer *buffer, uint64_t value);
void buffer_fill(struct buffer *buffer, char byte, size_t count);
/* Adds zeroes until what follows offset @start is a multiple of @unit long. */
void buffer_pad(struct buffer *buffer, size_t start, size_t unit);
/* Overwrites bytes that were added before. */
void buffer_patch(struct buffer *buffer, size_t offset, const void *bytes, size_t size);
PRINTF(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);

/* The contents as a C string, valid until the next change. */
const char *buffer_text(struct buffer *buffer);

/* Adds the difference from @base in zigzag form, which is short if the two are near. */
static inline void buffer_near(struct buffer *buffer, uint64_t value, uint64_t base)
{
	uint64_t difference = value - base;

	buffer_varint(buffer, difference << 1 ^ -(difference >> 63));
}

static inline MUST_CHECK struct error *buffer_check(const struct buffer *buffer)
{
	return buffer->failed ? error_no_memory() : NULL;
}
