/* Somewhere to write bytes to: an output file, or memory. */
#pragma once

#include "base/output.h"

struct sink {
	const char *name;      /* for errors */
	int fd;		       /* or -1 */
	bool is_seekable;      /* @fd is a new file that may be read and written anywhere */
	struct buffer *memory; /* instead of @fd */
};

static inline struct sink sink_of_output(const struct output *output)
{
	return (struct sink){ output->path.text, output->fd, !output_is_stream(output), NULL };
}

static inline struct sink sink_of_buffer(struct buffer *memory)
{
	return (struct sink){ "memory", -1, false, memory };
}

MUST_CHECK struct error *sink_write(const struct sink *sink, const void *bytes, size_t size);
/* Writes @buffer and empties it. */
MUST_CHECK struct error *sink_flush(const struct sink *sink, struct buffer *buffer);
/* Writes all of a file. */
MUST_CHECK struct error *sink_copy(const struct sink *sink, int fd, const char *name);
