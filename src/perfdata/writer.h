/*
 * Writes the container around records that record_encode() made: file mode, or pipe mode for a
 * stream. It touches nothing but its arguments, so it can run on a worker.
 *
 * The attributes are the recording's events, then its COUNTER_NAMED counters, and then the events
 * that the recording got after the file began. A file keeps room for as many of those as fit into
 * the recording's vector of events, up to 64.
 */
#pragma once

#include "perfdata/contents.h"

struct perfdata_writer;

/* @name is for errors. The writer does not close @fd. */
MUST_CHECK struct error *perfdata_create(int fd, const char *name, bool is_stream,
					 const struct recording *recording,
					 struct perfdata_writer **writer);
/* Accepts NULL. */
void perfdata_writer_free(struct perfdata_writer *writer);
/* Describes the events that the recording has got since. Call it before any record of theirs. */
MUST_CHECK struct error *perfdata_add_late_events(struct perfdata_writer *writer);

/* The layout to encode an event's records with: ENCODED_OPTIONS as the event's attributes imply. */
const struct record_layout *perfdata_layout(const struct perfdata_writer *writer, uint32_t event);

/* Writes and empties @records, as one round. What has been written by then is a readable file. */
MUST_CHECK struct error *perfdata_write(struct perfdata_writer *writer, struct buffer *records);
/*
 * Writes READ records of the named and sampled counters, one for each CPU: @totals is laid out as
 * the changes of a reading, and NULL stands for zeroes.
 */
MUST_CHECK struct error *perfdata_write_counters(struct perfdata_writer *writer, uint64_t time,
						 const struct counter_value *totals);
/* Writes the feature sections and the trailer. */
MUST_CHECK struct error *perfdata_finish(struct perfdata_writer *writer,
					 const struct contents *contents);
