/* Somewhere to write bytes to: an output file, or memory. */
#pragma once

#include "base/output.h"

struct destination {
	const char *name;      /* for errors */
	int fd;		       /* or -1 */
	bool is_seekable;      /* @fd is a new file that may be read and written anywhere */
	struct buffer *memory; /* instead of @fd */
};

static inline struct destination destination_of_output(const struct output *output)
{
	return (struct destination){ output->path.text, output->fd, !output_is_stream(output),
				     NULL };
}

static inline struct destination destination_of_buffer(struct buffer *memory)
{
	return (struct destination){ "memory", -1, false, memory };
}

MUST_CHECK struct error *destination_write(const struct destination *destination, const void *bytes,
					   size_t size);
/* Writes @buffer and empties it. */
MUST_CHECK struct error *destination_flush(const struct destination *destination,
					   struct buffer *buffer);
/* Writes all of a file. */
MUST_CHECK struct error *destination_copy(const struct destination *destination, int fd,
					  const char *name);
