/* Unpacks the data chunks of a segment one by one, in bounded memory. */
#pragma once

#include "archive/columns.h"
#include "perfdata/inflater.h"

struct chunk_reader {
	struct cursor chunks, rest; /* of the file */
	struct inflater inflater;
	/* All chunks so far, while they are small, so that a second pass need not unpack them. */
	struct buffer bytes;
	size_t position; /* of the next chunk in those */
	bool has_dropped_chunks;
	struct cursor columns[COLUMN_KINDS]; /* of the chunk that was read last */
	uint64_t slices;		     /* in all chunks so far */
};

/* @chunks are the bytes after the head. */
void chunk_reader_init(struct chunk_reader *reader, struct cursor chunks);
void chunk_reader_deinit(struct chunk_reader *reader);
/* Fails at damage, after which no more can be read. A chunk that a kill has cut off is the end. */
MUST_CHECK struct error *chunk_reader_next(struct chunk_reader *reader, bool *has_chunk);
/* Goes back to the first chunk. Only those that have been read may then be read again. */
void chunk_reader_rewind(struct chunk_reader *reader);
