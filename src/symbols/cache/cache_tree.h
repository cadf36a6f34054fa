/*
 * The directories of the cache. An entry is the directory PATH/BUILD-ID, and .build-id/xx/rest is a
 * link to it. Links are read and walked by hand, and no symlink is ever followed, so that nothing
 * in the tree or in a PATH can lead outside it.
 */
#pragma once

#include "base/build_id.h"
#include "base/file.h"
#include "base/vector.h"

/* At the top, the directory of ptop's own files. In an entry, the file that says ptop added it. */
#define CACHE_OWN_NAME ".ptop"

/* Fails with ENOENT if there is no cache, unless it may @create one. */
MUST_CHECK struct error *cache_tree_open(const char *cache, bool create, int *root);
/* Waits for other writers. Closing @lock ends the turn. */
MUST_CHECK struct error *cache_tree_lock(const char *cache, int root, int *lock);
/* Opens a directory below @root, or gives -1. */
int cache_tree_walk(int root, const char *path, bool create);
/* The names in a directory below @root; none if it is not there. */
MUST_CHECK struct error *cache_tree_names(int root, const char *path, text_vector *names);

/* Where the link of @id leads, relative to @root; or "". */
struct path cache_tree_find(int root, const struct build_id *id);
/* Makes the entry and its link, and opens it; or gives -1. */
int cache_tree_add(int root, const char *path, const struct build_id *id);
/* Removes the entry's files, its link, and the directories that this leaves empty. */
bool cache_tree_remove(int root, const struct build_id *id);

/* Notes the use of an entry that ptop added. Those of perf are left as they are. */
void cache_tree_touch(int entry);
