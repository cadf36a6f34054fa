/* Where a recording's bytes come from: a file, which can be read anywhere, or a stream. */
#pragma once

#include "base/buffer.h"
#include "perfdata/format.h"

/* No section that is loaded whole may be larger. */
#define MAX_LOADED_SECTION GIB

struct input {
	int fd;
	char *name;
	bool is_file;
	uint64_t size, modified; /* of a file */
	uint64_t offset;	 /* of the next byte that input_read() gives */
	int failure;		 /* the errno that ended the reading, or 0 */

	/* A recording can be a folder: "data" describes it, and data.0, data.1... add records. */
	char *folder;
	unsigned next_part;
	uint64_t size_before, size_after; /* of the folder's other files */
};

/* "-" is standard input. Needs input_close() even when it fails. */
MUST_CHECK struct error *input_open(struct input *input, const char *path);
void input_close(struct input *input);
/* Moves on to the start of a folder's next file, if there is one. */
MUST_CHECK struct error *input_next_part(struct input *input, bool *found);

/* Gives what is there, at most @size bytes: 0 at the end or on failure, -1 after a signal. */
ssize_t input_read(struct input *input, void *bytes, size_t size);
/* Gives fewer than @size bytes only at the end or on failure. */
size_t input_read_fully(struct input *input, void *bytes, size_t size);

/* Turns a stream into an unnamed temporary file. @start is what has been read of it so far. */
MUST_CHECK struct error *input_spool(struct input *input, const void *start, size_t size);

/* Replaces @out with as much of @section as the file holds; with nothing if that is too much. */
MUST_CHECK struct error *input_load(const struct input *input, struct file_section section,
				    struct buffer *out);
