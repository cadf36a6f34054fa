/* From what follows -i to the files and archives that it means. */
#include "cli/commands.h"

#include <glob.h>

#include "archive/source.h"
#include "base/directory.h"

static bool is_perfdata(const char *path)
{
	AUTO_CLOSE int fd = open_regular(path);
	char magic[sizeof("PERFILE2")] = "";

	return read_exactly(fd, magic, sizeof(magic) - 1, 0) &&
	       (!strcmp(magic, "PERFILE2") || !strcmp(magic, "2ELIFREP"));
}

static struct error *add_saves(text_vector *paths, const char *folder)
{
	AUTO(text_vector_free) text_vector names = {};
	size_t before = paths->count;

	TRY(list_directory(folder, &names));
	vector_for_each(name, &names) {
		struct path path = path_format("%s/%s", folder, *name);

		if (is_perfdata(path.text))
			TRY(text_vector_add(paths, path.text, strlen(path.text)));
	}
	if (paths->count > before)
		return NULL;
	return error_new(
		"%s is a folder that holds no archive and no perf.data, or none that you may read",
		folder);
}

static struct error *add_path(text_vector *paths, const char *path)
{
	struct stat status;

	/* `perf record --threads` writes one recording as a folder. */
	if (!stat(path, &status) && S_ISDIR(status.st_mode) && !is_archive(path) &&
	    !is_perfdata(path_format("%s/data", path).text))
		return add_saves(paths, path);
	return text_vector_add(paths, path, strlen(path));
}

struct error *expand_input(text_vector *paths, const char *input)
{
	AUTO(globfree) glob_t found = {};

	if (!access(input, F_OK) || glob(input, 0, NULL, &found))
		return add_path(paths, input);
	for (size_t i = 0; i < found.gl_pathc; i++)
		TRY(add_path(paths, found.gl_pathv[i]));
	return NULL;
}
