/*
 * The cache of binaries on disk, in perf's layout, so that each tool finds what the other stored.
 */
#pragma once

#include "base/build_id.h"
#include "base/file.h"

#define CACHE_DEFAULT_LIMIT (2 * GIB)

/* $PERF_BUILDID_DIR, else ~/.debug; "" if there is no home. */
struct path cache_directory(void);

/*
 * Opens a member of an entry: "elf", "debug", "vdso" or "kallsyms". -1 if it is missing or damaged.
 * ELF members are verified by build-id. Marks the entry as used. Any thread may call this.
 */
int cache_open(const char *cache, const struct build_id *id, const char *member);
/*
 * Copies all of @fd, whose position it moves, unless the member is there already. @path only names
 * the entry, and need not be trusted. @unevicted counts the bytes added since the last eviction:
 * call cache_evict() if it is not 0 after the last of a series. Any thread may call these.
 */
MUST_CHECK struct error *cache_put(const char *cache, const char *path, const struct build_id *id,
				   const char *member, int fd, uint64_t *unevicted);
MUST_CHECK struct error *cache_evict(const char *cache);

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
