/* An archive as a reader sees it: which segments there are, and what their summaries say. */
#pragma once

#include "archive/segment.h"
#include "query/timeline.h"

struct segment {
	char *name;
	struct time_range times; /* by the wall clock; empty if it cannot be read */
	struct segment_summary summary;
	struct sums_place sums[SUMS_KINDS];
	uint64_t size; /* of the file, when that was read */
	bool is_closed, has_waits, has_blocks;
	bool is_known_damaged; /* Reading its summary has brought a note about that. */
};

struct archive {
	struct path path;
	VECTOR(struct segment) segments; /* by name, which is by time */
	struct time_range
		times; /* by the wall clock. Its start is the origin of all ranges, and stays. */
};

/* Needs archive_deinit() even when it fails. A segment that cannot be read is named in @notes. */
MUST_CHECK struct error *archive_open(struct archive *archive, const char *path,
				      text_vector *notes);
void archive_deinit(struct archive *archive);
/* Takes in what its recorder has added and removed. */
MUST_CHECK struct error *archive_refresh(struct archive *archive, text_vector *notes,
					 bool *has_changed);

/* Makes the timeline of all CPU time anew, in nanoseconds, from the summaries alone. */
MUST_CHECK struct error *archive_timeline(const struct archive *archive, struct timeline *timeline);
struct path segment_path(const struct archive *archive, const struct segment *segment);
MUST_CHECK struct error *read_segment(const char *path, struct buffer *bytes);
/* Turns @error into a note on the segment, and frees it. Only a lack of memory is returned. */
MUST_CHECK struct error *note_damage(const struct archive *archive, const struct segment *segment,
				     struct error *error, text_vector *notes);
