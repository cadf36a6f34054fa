#include "base/sink.h"

#include <errno.h>

struct error *sink_write(const struct sink *sink, const void *bytes, size_t size)
{
	if (!sink->memory)
		return write_all(sink->fd, sink->name, bytes, size);
	buffer_add(sink->memory, bytes, size);
	return buffer_check(sink->memory);
}

struct error *sink_flush(const struct sink *sink, struct buffer *buffer)
{
	TRY(buffer_check(buffer));
	TRY(sink_write(sink, buffer->data, buffer->size));
	buffer->size = 0;
	return NULL;
}

struct error *sink_copy(const struct sink *sink, int fd, const char *name)
{
	char piece[64 * KIB];
	ssize_t size;

	for (off_t at = 0; (size = pread(fd, piece, sizeof(piece), at)) > 0; at += size)
		TRY(sink_write(sink, piece, size));
	return size ? error_system(errno, "cannot read %s", name) : NULL;
}
