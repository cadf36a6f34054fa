/*
 * What an archive keeps. Its limits are in a file of its folder, so they outlast the run that gave
 * them.
 *
 * A wall clock that has jumped cannot be told from a machine that was off. So age passes only while
 * a recorder runs, and the same file lists the pauses: the times that do not count.
 */
#pragma once

#include "archive/segment.h"

#define LIMITS_FILE "ptop-limits"
#define DEFAULT_RETAIN (7 * DAY)
#define DEFAULT_MAX_ARCHIVE_SIZE (2 * GIB)
#define MIN_ARCHIVE_SIZE MIB
/* A segment is about this part of the whole at most, so room for one is made when it begins. */
#define SEGMENTS_IN_MAX_SIZE 8

/* One that is 0 has not been given. */
struct archive_limits {
	uint64_t retain, max_size;
};

struct retention {
	struct archive_limits limits;
	VECTOR(struct time_range) pauses; /* by the wall clock */
	struct segment_head last;	  /* of the segment that this run began last; or zeroes */
	bool is_saved;
};

MUST_CHECK struct error *parse_retain(const char *text, uint64_t *retain);
MUST_CHECK struct error *parse_archive_size(const char *text, uint64_t *size);
/* Takes in one line of the limits file. */
MUST_CHECK struct error *retention_parse_line(struct retention *retention, const char *line);

/*
 * Reads the limits of the archive at @folder, and replaces those that are @given. What a lower one
 * will remove is said in @notes. It changes nothing on disk. @retention must be all zeroes, and
 * needs retention_deinit() even after a failure.
 */
MUST_CHECK struct error *retention_load(struct retention *retention, int folder, const char *path,
					struct archive_limits given, uint64_t now,
					text_vector *notes);
void retention_deinit(struct retention *retention);
/* Before a segment begins: removes those that are beyond the limits, and saves the limits. */
MUST_CHECK struct error *retention_apply(struct retention *retention, int folder, const char *path,
					 struct segment_head head);
