/* A session that holds some parts of an archive. Its time axis is that of the whole. */
#pragma once

#include "archive/thinning.h"

/* The LOADED_RANGES @ranges count from the archive's start, and may be empty. @archive need not
 * outlive the session.
 */
MUST_CHECK struct error *session_open_archive(struct workspace *workspace,
					      const struct archive *archive,
					      const struct time_range *ranges,
					      const struct session_options *options,
					      struct session **session);
/* The same for the bytes of one segment alone. */
MUST_CHECK struct error *session_open_segment(struct workspace *workspace, struct cursor file,
					      struct session **session);
