/* The folder of an archive, as its one recorder has it. One thread at a time may use it. */
#pragma once

#include "archive/retention.h"

struct folder {
	struct path path;
	struct retention retention;
	int fd, segment; /* the first holds the lock; the second may be -1 */
	struct path segment_name;
	uint64_t segment_size;
};

#define FOLDER_CLOSED ((struct folder){ .fd = -1, .segment = -1 })

/*
 * Creates it with mode 0700 if need be, and leaves the mode of one that exists. Fails if another
 * user could change it, or if another recorder has it. It needs folder_close() even then.
 */
MUST_CHECK struct error *folder_open(struct folder *folder, const char *path,
				     struct archive_limits given, text_vector *notes);
void folder_close(struct folder *folder);

/*
 * Appends to the segment with that head, which it begins if it is new, and waits until the bytes
 * are on the disk. After a failure none of them is there, and that segment must not go on.
 */
MUST_CHECK struct error *folder_append(struct folder *folder, struct segment_head head,
				       const struct buffer *bytes);
