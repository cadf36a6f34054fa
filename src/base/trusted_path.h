/* Following a path that ptop will write to, where other users may have planted symlinks. */
#pragma once

#include "base/file.h"

/* Whether a file belongs to root or to us. */
bool is_trusted_owner(const struct stat *status);
bool is_in_proc(int directory);

/*
 * Moves @at, an O_PATH descriptor or -1 for the working directory, along @path. With @create it
 * makes the directories that are missing. Returns 0 or an errno, and then @at is as far as it got.
 * EPERM means that it would have had to follow another user's symlink, or create in their
 * directory.
 */
int trusted_path_walk(int *at, const char *path, bool create);
