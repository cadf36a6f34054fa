/* Reads what any perf has written, from a file or a pipe, in memory that does not grow with it. */
#pragma once

#include "perfdata/contents.h"

struct perfdata_reader;

/*
 * Reads the header, and whatever describes the recording and can be had before the records. "-" is
 * standard input. @recording, @contents and @notes must outlive the reader; a pipe adds to them as
 * it goes. A note is a sentence for the user that names the file, and the offset of any damage.
 */
MUST_CHECK struct error *perfdata_open(const char *path, struct recording *recording,
				       struct contents *contents, text_vector *notes,
				       struct perfdata_reader **reader);
void perfdata_close(struct perfdata_reader *reader);

/*
 * Reads about a megabyte more, and passes on the kernel records that are due, in time order. A
 * group read becomes a sample for each member that counted. Damage ends the file early, with a
 * note; only the sink's errors and a lack of memory are returned.
 */
MUST_CHECK struct error *perfdata_read(struct perfdata_reader *reader, batch_sink *sink,
				       void *context, bool *done);

struct perfdata_progress {
	uint64_t read, size; /* bytes; the size is 0 for a pipe */
	uint64_t modified;   /* the file's mtime, or 0 */
};

struct perfdata_progress perfdata_progress(const struct perfdata_reader *reader);
