#include "host/cgroups.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/directory.h"
#include "base/text.h"

struct path host_cgroup_root(const struct host *host)
{
	struct path root = host_find_mount(host, "cgroup", "perf_event");

	return *root.text ? root : host_find_mount(host, "cgroup2", NULL);
}

/* One path serves the whole walk, so that a deep tree takes little stack. */
struct cgroup_scan {
	struct path path;
	size_t root_length;
	record_sink *sink;
	void *context;
};

static struct error *scan_cgroup(struct cgroup_scan *scan)
{
	AUTO(text_vector_free) text_vector names = {};
	char *path = scan->path.text;
	const char *inner = path + scan->root_length;
	size_t length = strlen(path);
	struct stat status;

	if (lstat(path, &status) || !S_ISDIR(status.st_mode))
		return NULL;
	TRY(scan->sink(scan->context,
		       &(struct record){ .type = PERF_RECORD_CGROUP,
					 .cgroup = { status.st_ino, *inner ? inner : "/" } }));
	TRY(list_subdirectories(path, &names));
	vector_for_each(name, &names)
		if ((size_t)snprintf(path + length, PATH_MAX - length, "/%s", *name) <
		    PATH_MAX - length)
			TRY(scan_cgroup(scan));
	return NULL;
}

/* Not with fts(3), which in glibc crashes when an allocation fails. */
struct error *host_scan_cgroups(const struct host *host, record_sink *sink, void *context)
{
	struct cgroup_scan scan = { host_cgroup_root(host), 0, sink, context };

	scan.root_length = strlen(scan.path.text);

	struct error *error = scan_cgroup(&scan);

	/* Names of cgroups are not worth ending a recording that is short of descriptors. */
	if (error && (error->code == EMFILE || error->code == ENFILE))
		error_free(TAKE(error));
	return error;
}

/* The folder below @root that the first of @labels in the thread's list of cgroups names, or "". */
static struct path folder_of_thread(const struct host *host, int32_t tid, const char *root,
				    const char *const *labels)
{
	struct path lines;

	if (!read_small_file(path_format("%s/%d/cgroup", host->proc, tid).text, lines.text,
			     sizeof(lines.text)))
		return (struct path){};
	for (; *labels; labels++) {
		const char *own = strstr(lines.text, *labels);

		if (!own)
			continue;
		own += strlen(*labels);
		return *own == '/' ? path_format("%s%.*s", root, (int)strcspn(own, "\n"), own)
				   : (struct path){};
	}
	return (struct path){};
}

bool host_cgroup_holds(const struct host *host, int cgroup, int32_t tid)
{
	static const char *const labels[] = { "perf_event:", "0::", NULL };
	struct path own = folder_of_thread(host, tid, host_cgroup_root(host).text, labels);
	struct path wanted = {};

	if (!*own.text ||
	    readlink(path_of_fd(cgroup).text, wanted.text, sizeof(wanted.text) - 2) < 0)
		return false;
	return starts_with(path_format("%s/", own.text).text, path_format("%s/", wanted.text).text);
}

struct path host_cpu_cgroup_root(const struct host *host)
{
	struct path root = host_find_mount(host, "cgroup", "cpu");

	return *root.text ? root : host_find_mount(host, "cgroup2", NULL);
}

/* The two versions of cgroups differ in the name and the unit. */
static uint64_t throttled_time_in(const char *folder)
{
	char text[1024];

	if (!read_small_file(path_format("%s/cpu.stat", folder).text, text, sizeof(text)))
		return 0;

	const char *first = strstr(text, "throttled_time "),
		   *second = strstr(text, "throttled_usec ");

	if (first)
		return strtoull(strchr(first, ' '), NULL, 10);
	return second ? strtoull(strchr(second, ' '), NULL, 10) * (MILLISECOND / 1000) : 0;
}

uint64_t host_throttled_time(const struct host *host, const char *root, int32_t tid)
{
	static const char *const labels[] = { ":cpu:", ":cpu,cpuacct:", "0::", NULL };
	struct path folder = folder_of_thread(host, tid, root, labels);
	uint64_t sum = 0;

	if (!*folder.text)
		return 0;
	/* In a cgroup namespace, the root is a container's and can have a quota too. */
	for (size_t length = strlen(root); strlen(folder.text) > length;
	     *strrchr(folder.text, '/') = '\0')
		if (!ends_with(folder.text, "/"))
			sum += throttled_time_in(folder.text);
	return sum + throttled_time_in(root);
}
