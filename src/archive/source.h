/* A session whose source is an archive. Its times are those of the wall clock. */
#pragma once

#include "source/operations.h"

/* Whether @path is a folder with at least one segment. */
bool is_archive(const char *path);
/*
 * Reads only the summaries. The session has the archive's range and its latest events, and gets
 * samples by source_seek(). Its later steps take in what a recorder adds.
 */
MUST_CHECK struct error *session_open_archive(struct workspace *workspace, const char *path,
					      const struct session_options *options,
					      struct session **session);
