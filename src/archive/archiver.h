/* The sink that writes an archive. A worker does the writing, so no disk holds up sampling. */
#pragma once

#include "archive/retention.h"
#include "save/sink.h"

#define ARCHIVE_FREQUENCY 99

/*
 * Opens and locks the folder as folder_open() does, for a session without a budget. The sink needs
 * sink_free() even after a failure. Trouble with the disk later is no error: it leaves a gap in the
 * archive, and becomes a note and a failure in the report.
 */
MUST_CHECK struct error *archiver_new(const char *path, struct archive_limits limits,
				      text_vector *notes, struct sink **sink);
