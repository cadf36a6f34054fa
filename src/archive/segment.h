/*
 * A segment of an archive: a few minutes of one recording, complete in itself. It is a run of
 * chunks, each with a checksum, and only ever grows at its end. docs/archive.md has the layout.
 */
#pragma once

#include "base/clock.h"
#include "base/file.h"
#include "record/recording.h"

#define SEGMENT_MAGIC "PTOPSEG1"
#define SEGMENT_MAGIC_SIZE 8
/*
 * A reader refuses what is beyond these. A recorder begins the next segment far below them, but the
 * first release could write a long stall, or much unpacked data, into one.
 */
#define MAX_SEGMENT_FILE_SIZE GIB
#define MAX_UNPACKED_CHUNK_SIZE GIB
#define MAX_SEGMENT_SLICES (1u << 25)
/* A chunk's size, type and checksum, and its size again. */
#define CHUNK_OVERHEAD 13

enum chunk_type { CHUNK_NONE, CHUNK_HEAD, CHUNK_DATA, CHUNK_SUMMARY };

struct segment_head {
	uint64_t run;	/* the same in all segments of one recorder */
	uint64_t wall;	/* of its first slice, rounded to a whole one */
	uint64_t clock; /* the same by the records' clock */
};

/* What the strip needs. A data chunk begins with its own part of this. */
struct segment_summary {
	uint64_t samples;
	VECTOR(uint16_t) levels; /* for each slice, the milliseconds of CPU time */
};

struct path segment_name(struct segment_head head);
bool is_segment_name(const char *name);
/* The start that a segment's name tells, by the wall clock, or 0. */
uint64_t segment_name_time(const char *name);

/* Moves @body into a chunk at the end of @out. */
void chunk_add(struct buffer *out, enum chunk_type type, struct buffer *body);
/* CHUNK_NONE, with @bytes unchanged, unless a whole and sound chunk comes next. */
enum chunk_type chunk_next(struct cursor *bytes, struct cursor *body);
/* For the bytes after the last sound chunk: fails unless they are none, or what a kill leaves. */
MUST_CHECK struct error *check_segment_end(struct cursor rest);

void segment_head_encode(struct buffer *out, struct segment_head head,
			 const struct recording *recording);
/* Reads the magic and the first chunk. @recording must be empty, and needs recording_deinit(). */
MUST_CHECK struct error *segment_head_decode(struct cursor *file, struct segment_head *head,
					     struct recording *recording);

/* Of the levels from @first on. */
void summary_encode(struct buffer *out, const struct segment_summary *summary, size_t first,
		    uint64_t samples);
/* Adds to @summary. */
MUST_CHECK struct error *summary_decode(struct cursor *body, struct segment_summary *summary);
