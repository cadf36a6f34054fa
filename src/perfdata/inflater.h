/* Reads a zstd stream that comes in pieces: perf's compressed records, or a segment's chunks. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* All zeroes is an inflater at the start of a stream. */
struct inflater {
	void *stream;
	struct buffer piece;
	size_t used;	 /* of the piece */
	bool has_output; /* inflater_read() may have more to give */
	bool is_damaged;
};

void inflater_deinit(struct inflater *inflater);

/* Copies the next piece; the one before must be used up. */
MUST_CHECK struct error *inflater_add(struct inflater *inflater, struct cursor piece);
/* Gives at most @size bytes. */
size_t inflater_read(struct inflater *inflater, void *bytes, size_t size);
