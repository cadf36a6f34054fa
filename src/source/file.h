/* A session whose source is a perf.data. It is never cut to a budget. */
#pragma once

#include "perfdata/reader.h"
#include "source/operations.h"

MUST_CHECK struct error *session_open_file(struct workspace *workspace, const char *path,
					   const struct session_options *options,
					   struct session **session);
/* Loads a little more. The session can be queried once this is @done. */
MUST_CHECK struct error *session_load_more(struct session *session, bool *done);
/* Ends the loading early, with what has been read. */
MUST_CHECK struct error *session_stop_loading(struct session *session);
const struct contents *session_file_contents(const struct session *session);
