/* Unpacks the data chunks of a segment one by one, so that its memory is that of one chunk. */
#pragma once

#include "archive/columns.h"
#include "archive/packing.h"

struct chunk_reader {
	struct cursor rest; /* of the file */
	struct unpacker *unpacker;
	struct buffer bytes;
	struct cursor columns[COLUMN_KINDS]; /* of the chunk that was read last */
	uint64_t slices;		     /* in all chunks so far */
};

/* @chunks are the bytes after the head. The reader needs chunk_reader_deinit() even on failure. */
MUST_CHECK struct error *chunk_reader_init(struct chunk_reader *reader, struct cursor chunks);
void chunk_reader_deinit(struct chunk_reader *reader);
/* Fails at damage, after which no more can be read. A chunk that a kill has cut off is the end. */
MUST_CHECK struct error *chunk_reader_next(struct chunk_reader *reader, bool *has_chunk);
