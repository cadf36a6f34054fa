/* The cache of binaries on disk, in perf's layout, so that each tool finds what the other stored.
 */
#pragma once

#include "base/build_id.h"
#include "base/file.h"

#define CACHE_DEFAULT_LIMIT (2 * GIB)

/* $PERF_BUILDID_DIR, else ~/.debug; "" if there is no home. */
struct path cache_directory(void);

MUST_CHECK struct error *cache_add_file(const char *cache, const char *path);
/* @what is the path of a file, the path that an entry was stored under, or a build-id. */
MUST_CHECK struct error *cache_remove(const char *cache, const char *what);
/* Remembers the limit, and evicts down to it. 0 is no limit. */
MUST_CHECK struct error *cache_set_limit(const char *cache, uint64_t bytes);
uint64_t cache_limit(const char *cache);

struct cache_entry {
	struct build_id build_id;
	const char *path; /* that it was stored under */
	uint64_t bytes;
	bool is_ours; /* ptop added it, and may evict it */
};

typedef struct error *cache_visitor(void *context, const struct cache_entry *entry);
MUST_CHECK struct error *cache_list(const char *cache, cache_visitor *visit, void *context);
