#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/vector.h"

void buffer_deinit(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){};
}

bool buffer_grow(struct buffer *buffer, size_t extra)
{
	size_t needed = MAX(saturating_add(extra, buffer->size + 1), 120);

	if (!buffer->failed)
		buffer->failed = failed(vector_grow(&buffer->data, &buffer->capacity, needed, 1));
	return !buffer->failed;
}

void buffer_varint(struct buffer *buffer, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		buffer_u8(buffer, value | 0x80);
	buffer_u8(buffer, value);
}

void buffer_fill(struct buffer *buffer, char byte, size_t count)
{
	char *room = buffer_room(buffer, count);

	if (room) {
		memset(room, byte, count);
		buffer->size += count;
	}
}

void buffer_pad(struct buffer *buffer, size_t start, size_t unit)
{
	size_t length = buffer->size - start;

	buffer_fill(buffer, 0, ROUND_UP(length, unit) - length);
}

void buffer_patch(struct buffer *buffer, size_t offset, const void *bytes, size_t size)
{
	if (!buffer->failed)
		memcpy(buffer->data + offset, bytes, size);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	size_t needed = 0;
	char *room;

	while ((room = buffer_room(buffer, needed))) {
		size_t available = buffer->capacity - buffer->size;
		va_list arguments;

		va_start(arguments, format);
		int length = vsnprintf(room, available, format, arguments);
		va_end(arguments);
		if (length < 0) {
			buffer->failed = true;
			return;
		}
		needed = length;
		if (needed < available) {
			buffer->size += needed;
			return;
		}
	}
}

const char *buffer_text(struct buffer *buffer)
{
	char *end = buffer_room(buffer, 0);

	if (!end)
		return "";
	*end = '\0';
	return buffer->data;
}
