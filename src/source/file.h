/* A session whose source is a perf.data. It is never cut to a budget. */
#pragma once

#include "perfdata/reader.h"
#include "source/operations.h"

/* Reads what describes the recording. The steps of its source then load the records. */
MUST_CHECK struct error *session_open_file(struct workspace *workspace, const char *path,
					   const struct session_options *options,
					   struct session **session);
const struct contents *session_file_contents(const struct session *session);
