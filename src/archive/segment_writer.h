/* Turns slices into the bytes of one segment. For the session's thread. */
#pragma once

#include "archive/segment.h"
#include "session/session.h"

struct segment_writer;

/*
 * Begins a segment for the session's first @events events. The writer needs segment_writer_free()
 * even after a failure. Each function that takes @out appends the next bytes of the file to it.
 */
MUST_CHECK struct error *segment_writer_new(struct session *session, struct segment_head head,
					    size_t events, struct buffer *out,
					    struct segment_writer **writer);
/* Accepts NULL. */
void segment_writer_free(struct segment_writer *writer);

/*
 * Takes slices until it is full, and cuts @slices to those. They must follow the last ones without
 * a gap, and may be evicted afterwards.
 */
MUST_CHECK struct error *segment_writer_take(struct segment_writer *writer, slice_vector *slices);
bool segment_writer_is_full(const struct segment_writer *writer);
/* The number of samples that the next flush writes. */
uint64_t segment_writer_unflushed(const struct segment_writer *writer);
/* Takes the names that are ready. The others can follow in any later chunk. */
MUST_CHECK struct error *segment_writer_add_names(struct segment_writer *writer, bool *lacks_names);
MUST_CHECK struct error *segment_writer_flush(struct segment_writer *writer, struct buffer *out);
/* Gives what close_segment() needs to close the segment. */
void segment_writer_summary(const struct segment_writer *writer, struct buffer *summary);
