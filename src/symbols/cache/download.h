/* Fetching files from the debuginfod servers that $DEBUGINFOD_URLS names. */
#pragma once

#include "base/build_id.h"
#include "base/file.h"
#include "base/workers.h"

/* Where the client library keeps a file. @kind is "debuginfo" or "executable". */
struct path download_path(const struct build_id *id, const char *kind);
bool downloads_enabled(void);
/* Blocks until the files are at download_path(), or @workers stop. True if there is any. */
bool download(const struct build_id *id, bool executable_too, struct workers *workers);
