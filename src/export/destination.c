#include "export/destination.h"

#include <errno.h>

struct error *destination_write(const struct destination *destination, const void *bytes,
				size_t size)
{
	if (!destination->memory)
		return write_all(destination->fd, destination->name, bytes, size);
	buffer_add(destination->memory, bytes, size);
	return buffer_check(destination->memory);
}

struct error *destination_flush(const struct destination *destination, struct buffer *buffer)
{
	TRY(buffer_check(buffer));
	TRY(destination_write(destination, buffer->data, buffer->size));
	buffer->size = 0;
	return NULL;
}

struct error *destination_copy(const struct destination *destination, int fd, const char *name)
{
	char piece[64 * KIB];
	ssize_t size;

	for (off_t at = 0; (size = pread(fd, piece, sizeof(piece), at)) > 0; at += size)
		TRY(destination_write(destination, piece, size));
	return size ? error_system(errno, "cannot read %s", name) : NULL;
}
