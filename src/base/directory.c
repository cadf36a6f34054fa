#include "base/directory.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>

static int compare_names(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

static bool is_wanted(const struct dirent *entry, bool only_directories)
{
	if (!only_directories)
		return entry->d_name[0] != '.';
	return (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
	       strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static struct error *list_entries(const char *path, bool only_directories, text_vector *names)
{
	DIR *directory = opendir(path);
	struct error *error = NULL;

	if (!directory)
		return errno == ENOMEM || errno == EMFILE || errno == ENFILE
			       ? error_system(errno, "cannot list %s", path)
			       : NULL;
	for (struct dirent *entry; !error && (entry = readdir(directory));)
		if (is_wanted(entry, only_directories))
			error = text_vector_add(names, entry->d_name, NAME_MAX);
	closedir(directory);
	vector_sort(names, compare_names);
	return error;
}

struct error *list_directory(const char *path, text_vector *names)
{
	return list_entries(path, false, names);
}

struct error *list_subdirectories(const char *path, text_vector *names)
{
	return list_entries(path, true, names);
}
