#include "symbols/cache/download.h"

#include <errno.h>

#include "base/trusted_path.h"

/* Where libdebuginfod keeps its files. */
static struct path download_directory(void)
{
	const char *chosen = getenv("DEBUGINFOD_CACHE_PATH"), *caches = getenv("XDG_CACHE_HOME");
	const char *home = getenv("HOME") ?: "/";
	struct path directory = path_format("%s/.debuginfod_client_cache", home);

	if (chosen)
		directory = path_format("%s", chosen);
	else if (access(directory.text, F_OK))
		directory = caches && *caches ? path_format("%s/debuginfod_client", caches)
					      : path_format("%s/.cache/debuginfod_client", home);
	return directory;
}

/* libdebuginfod follows any symlink there, and under sudo the home may be another user's. */
static bool is_own_directory(const struct path *directory)
{
	AUTO_CLOSE int at = -1;
	int code = trusted_path_walk(&at, directory->text, false);
	struct stat status;

	return (!code || code == ENOENT) && !fstat(at, &status) && is_trusted_owner(&status);
}

struct path download_path(const struct build_id *id, const char *kind)
{
	struct path directory = download_directory();

	if (!is_own_directory(&directory))
		return (struct path){};
	return path_format("%s/%s/%s", directory.text, build_id_format(id).text, kind);
}

#ifdef HAVE_DEBUGINFOD
#include <dlfcn.h>
#include <elfutils/debuginfod.h>

/* Loaded on demand: with curl and TLS, linking it would add dozens of libraries to each start. */
#define LIBRARY "libdebuginfod.so.1"
#define LOOK_UP(library, function) ((__typeof__(&function))dlsym(library, #function))

bool downloads_enabled(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");
	struct path directory = download_directory();

	return urls && urls[strspn(urls, " ")] && is_own_directory(&directory);
}

static int should_abort(debuginfod_client *client, long done, long total)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
	bool stopping = workers_stopping(LOOK_UP(library, debuginfod_get_user_data)(client));

	(void)done;
	(void)total;
	dlclose(library);
	return stopping;
}

static bool fetch(__typeof__(&debuginfod_find_debuginfo) find, debuginfod_client *client,
		  const struct build_id *id)
{
	AUTO_CLOSE int fd = find(client, id->bytes, id->size, NULL);

	return fd >= 0;
}

bool download(const struct build_id *id, bool executable_too, struct workers *workers)
{
	/* Never closed, since curl does not survive being unloaded. */
	void *library = dlopen(LIBRARY, RTLD_LAZY);

	if (!library || !LOOK_UP(library, debuginfod_get_user_data))
		return false;

	debuginfod_client *client = LOOK_UP(library, debuginfod_begin)();

	if (!client)
		return false;
	LOOK_UP(library, debuginfod_set_user_data)(client, workers);
	LOOK_UP(library, debuginfod_set_progressfn)(client, should_abort);

	bool found = fetch(LOOK_UP(library, debuginfod_find_debuginfo), client, id);

	if (executable_too && !workers_stopping(workers))
		found |= fetch(LOOK_UP(library, debuginfod_find_executable), client, id);
	LOOK_UP(library, debuginfod_end)(client);
	return found;
}
#else
bool downloads_enabled(void)
{
	return false;
}

bool download(const struct build_id *id, bool executable_too, struct workers *workers)
{
	(void)id;
	(void)executable_too;
	(void)workers;
	return false;
}
#endif
