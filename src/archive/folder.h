/* The folder of an archive, as its one recorder has it. One thread at a time may use it. */
#pragma once

#include "archive/segment.h"

#define DEFAULT_RETAIN (7 * DAY)
#define DEFAULT_MAX_ARCHIVE_SIZE (2 * GIB)

/* A segment is about this part of the whole at most, so room for one is made when it begins. */
#define SEGMENTS_IN_MAX_SIZE 8
#define MIN_ARCHIVE_SIZE MIB

struct archive_limits {
	uint64_t retain, max_size;
};

struct folder {
	struct path path;
	struct archive_limits limits;
	int fd, segment; /* the first holds the lock; the second may be -1 */
	struct path segment_name;
	uint64_t segment_size;
};

#define FOLDER_CLOSED ((struct folder){ .fd = -1, .segment = -1 })

/* Creates it if need be. Fails if it is another user's, or if another recorder has it. */
MUST_CHECK struct error *folder_open(struct folder *folder, const char *path,
				     struct archive_limits limits);
void folder_close(struct folder *folder);

/*
 * Appends to the segment of that name, which it begins if it is new, and waits until the bytes are
 * on the disk. After a failure, nothing more may be added to that segment.
 */
MUST_CHECK struct error *folder_append(struct folder *folder, const char *name,
				       const struct buffer *bytes);
