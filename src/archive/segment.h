/*
 * A segment of an archive: a few minutes of one recording, complete in itself. It is a run of
 * chunks, each with a checksum, and only ever grows at its end. docs/archive.md has the layout.
 */
#pragma once

#include "base/clock.h"
#include "base/file.h"
#include "record/recording.h"

#define SEGMENT_MAGIC "PTOPSEG2"
/* Such a segment is the same, but for having no sums. */
#define FIRST_SEGMENT_MAGIC "PTOPSEG1"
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

enum chunk_type { CHUNK_NONE, CHUNK_HEAD, CHUNK_DATA, CHUNK_SUMMARY, CHUNK_SUMS };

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

/* A closed segment has the sums of itself, and may have those of the hour that it ends. */
enum sums_kind { SUMS_OF_SEGMENT, SUMS_OF_GROUP, SUMS_KINDS };

/* Where a chunk of sums is, and what it covers. All zeroes says that there is none. */
struct sums_place {
	uint64_t offset, size; /* in the file, of the whole chunk */
	uint64_t segments;     /* It covers so many, of which its own is the last. */
	uint64_t lead;	       /* The first of those began so long before its own. */
	uint64_t entries;
};

struct path segment_name(struct segment_head head);
bool is_segment_name(const char *name);
/* The start that a segment's name tells, by the wall clock, or 0. */
uint64_t segment_name_time(const char *name);

/* Moves @body into a chunk at the end of @out. */
void chunk_add(struct buffer *out, enum chunk_type type, struct buffer *body);
/* CHUNK_NONE, with @bytes unchanged, unless a whole and sound chunk comes next. */
enum chunk_type chunk_next(struct cursor *bytes, struct cursor *body);
/* Takes the next chunk of data, if there is one. Otherwise it passes over the sound chunks. */
bool chunk_next_data(struct cursor *bytes, struct cursor *body);
/* For the bytes after the last sound chunk: fails unless they are none, or what a kill leaves. */
MUST_CHECK struct error *check_segment_end(struct cursor rest);

void segment_head_encode(struct buffer *out, struct segment_head head,
			 const struct recording *recording);
/* Reads the magic and the first chunk. @recording must be empty, and needs recording_deinit(). */
MUST_CHECK struct error *segment_head_decode(struct cursor *file, struct segment_head *head,
					     struct recording *recording);

/*
 * Each appends to @out, and tells whether it could. The second reads the magic and the first chunk.
 */
bool read_part(int fd, uint64_t offset, uint64_t size, struct buffer *out);
bool read_segment_head(int fd, struct buffer *out);

/* Of the levels from @first on. */
void summary_encode(struct buffer *out, const struct segment_summary *summary, size_t first,
		    uint64_t samples);
/* Adds to @summary. */
MUST_CHECK struct error *summary_decode(struct cursor *body, struct segment_summary *summary);

/* These go on where the summary of a closed segment ends. The chunk of that begins at @end. */
void sums_places_encode(struct buffer *out, const struct sums_place places[SUMS_KINDS]);
void sums_places_decode(struct cursor *body, uint64_t end, struct sums_place places[SUMS_KINDS]);
