/* The names in a directory, sorted. A directory that is not there has none. */
#pragma once

#include "base/vector.h"

/* Without those that begin with a dot. */
MUST_CHECK struct error *list_directory(const char *path, text_vector *names);
/* May include other entries, where the file system does not tell their types. */
MUST_CHECK struct error *list_subdirectories(const char *path, text_vector *names);
