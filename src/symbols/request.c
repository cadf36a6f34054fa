#include "symbols/request.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "host/kernel.h"
#include "symbols/cache/cache.h"
#include "symbols/cache/download.h"

#define DELETED " (deleted)"
#define MAX_DESCRIPTORS_SEARCHED 1024

struct search {
	const struct binary_request *request;
	struct finding *finding;
	int fd;
};

enum route { BY_PATH, THROUGH_PROCESS, BY_GUESS };

struct path path_undeleted(const char *path)
{
	size_t length = strlen(path) - (ends_with(path, DELETED) ? strlen(DELETED) : 0);

	return path_format("%.*s", (int)MIN(length, PATH_MAX), path);
}

enum symbol_status symbol_status_of_errno(int code, enum symbol_status otherwise)
{
	if (code == EMFILE || code == ENFILE)
		return SYMBOLS_NO_DESCRIPTORS;
	return code == EACCES ? SYMBOLS_NO_ACCESS : otherwise;
}

static void add_root(struct roots *roots, const char *path)
{
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0)
		roots->fds[roots->count++] = fd;
}

static void add_task_root(struct roots *roots, const struct binary_request *request, int32_t tid)
{
	if (request->live && tid > 0)
		add_root(roots, path_format("%s/%d/root", request->host.proc, tid).text);
}

void roots_open(struct roots *roots, const struct binary_request *request)
{
	const struct mapped_by *where = &request->where;

	*roots = (struct roots){};
	add_task_root(roots, request, where->pid);
	/* A leader that has exited has no root, though its threads run on. */
	if (!roots->count)
		add_task_root(roots, request, where->tid);
	roots->first_is_own = roots->count;
	for (size_t i = 0; i < ARRAY_SIZE(where->ancestors); i++)
		add_task_root(roots, request, where->ancestors[i]);
	add_root(roots, "/");
}

void roots_close(struct roots *roots)
{
	while (roots->count)
		close(roots->fds[--roots->count]);
}

bool is_stored_file(int fd)
{
	struct statfs system;
	struct stat status;

	return !fstat(fd, &status) && status.st_size > 0 && !fstatfs(fd, &system) &&
	       system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC &&
	       system.f_type != DEBUGFS_MAGIC;
}

static bool has_generation(int fd, uint32_t generation)
{
	long actual = 0;

	/* File systems store an int here, whatever the number of the request says. */
	return !generation || ioctl(fd, FS_IOC_GETVERSION, &actual) ||
	       !memcmp(&actual, &generation, sizeof(generation));
}

uint32_t change_stamp(const struct stat *status)
{
	return (uint32_t)hash_mix(status->st_size, timespec_nanoseconds(status->st_ctim)) |
	       1u << 31;
}

/* cp -p sets the mtime back, so the ctime is better; but deleting and linking move that one too. */
uint64_t time_written(const struct stat *status)
{
	return timespec_nanoseconds(status->st_nlink == 1 ? status->st_ctim : status->st_mtim);
}

bool is_running_program(const struct binary_request *request, const struct stat *status)
{
	struct stat program;

	return request->live &&
	       !stat(path_format("%s/%d/exe", request->host.proc, request->where.tid).text,
		     &program) &&
	       program.st_dev == status->st_dev && program.st_ino == status->st_ino;
}

static bool has_same_contents(const struct binary_request *request, const struct stat *status)
{
	const struct binary_identity *identity = &request->identity;
	uint64_t modified = timespec_nanoseconds(status->st_mtim);

	/* The file could not be examined when it was mapped, so it must not have changed since. */
	if (!identity_stamp(identity) && request->mapped_before)
		return time_written(status) <= request->mapped_before ||
		       time_written(status) > clock_read(CLOCK_REALTIME) ||
		       is_running_program(request, status);
	if (!identity_stamp(identity))
		return !request->recorded_before ||
		       MAX(modified, timespec_nanoseconds(status->st_ctim)) <=
			       request->recorded_before;
	if (identity_stamp(identity) == change_stamp(status))
		return true;
	/* Deleting, renaming and chmod move the ctime too. */
	return modified == identity->modified &&
	       (!status->st_nlink || is_running_program(request, status));
}

static enum symbol_status check_inode(const struct binary_request *request, int fd,
				      enum route route)
{
	const struct binary_identity *identity = &request->identity;
	struct stat status;

	if (fstat(fd, &status))
		return SYMBOLS_NOT_FOUND;

	/* overlayfs and btrfs show one device in a mapping and another to stat. */
	bool same_device = route != BY_PATH || (major(status.st_dev) == identity->major &&
						minor(status.st_dev) == identity->minor);
	bool same_inode = same_device && status.st_ino == identity->inode &&
			  has_generation(fd, (uint32_t)identity->generation);

	if (!same_inode && !request->maybe_this_host)
		return SYMBOLS_OTHER_HOST;
	if (!same_inode && (identity->inode || route == BY_GUESS))
		return SYMBOLS_CHANGED;
	return has_same_contents(request, &status) ? SYMBOLS_OK : SYMBOLS_CHANGED;
}

static enum symbol_status check(const struct binary_request *request, int fd, enum route route,
				struct build_id *seen)
{
	if (fd < 0)
		return symbol_status_of_errno(errno, SYMBOLS_NOT_FOUND);
	if (!is_stored_file(fd))
		return SYMBOLS_NOT_FOUND;
	if (!request->identity.build_id.size)
		return check_inode(request, fd, route);
	*seen = build_id_of_file(fd);
	return build_id_matches(seen, &request->identity.build_id) ? SYMBOLS_OK : SYMBOLS_MISMATCH;
}

/* Takes over @fd, which may be -1, and tells whether it is the binary. */
static bool consider(struct search *search, int fd, const char *path, enum route route)
{
	struct build_id seen = {};
	enum symbol_status status = check(search->request, fd, route, &seen);

	/* That a guess was wrong says nothing about the binary. */
	if (!status || (route != BY_GUESS && status > search->finding->status))
		*search->finding = (struct finding){ path_format("%s", path), status, seen };
	if (status)
		close_fd(&fd);
	search->fd = fd;
	return fd >= 0;
}

static bool guess(struct search *search, struct path path)
{
	return consider(search, open_regular(path.text), path.text, BY_GUESS);
}

/* Without the right to map_files, a memfd or a deleted library may still be open. */
static bool search_descriptors(struct search *search, const char *task)
{
	const char *wanted = search->request->path.text;
	DIR *directory = opendir(path_format("%s/fd", task).text);
	const struct dirent *entry;
	bool found = false;

	if (!directory)
		return false;
	for (int i = 0; !found && i < MAX_DESCRIPTORS_SEARCHED && (entry = readdir(directory));
	     i++) {
		struct path target = {};

		if (readlinkat(dirfd(directory), entry->d_name, target.text, PATH_MAX - 1) > 0 &&
		    !strcmp(path_undeleted(target.text).text, path_undeleted(wanted).text))
			found = guess(search, path_format("%s/fd/%s", task, entry->d_name));
	}
	closedir(directory);
	return found;
}

static bool search_task(struct search *search, int32_t tid)
{
	const struct binary_request *request = search->request;
	struct path task = path_format("%s/%d", request->host.proc, tid);

	if (!request->live || tid <= 0)
		return false;
	return guess(search, path_format("%s/map_files/%" PRIx64 "-%" PRIx64, task.text,
					 request->where.start, request->where.end)) ||
	       guess(search, path_format("%s/exe", task.text)) ||
	       (ends_with(request->path.text, DELETED) && search_descriptors(search, task.text));
}

static bool search_roots(struct search *search, const char *path)
{
	AUTO(roots_close) struct roots roots = {};

	if (*path != '/')
		return false;
	roots_open(&roots, search->request);
	for (size_t i = 0; i < roots.count; i++)
		if (consider(search, open_regular_in(roots.fds[i], path), path,
			     !i && roots.first_is_own ? THROUGH_PROCESS : BY_PATH))
			return true;
	/* The search above needs more descriptors, and without openat2 it follows no symlink. */
	roots_close(&roots);
	return consider(search, open_regular(path), path, BY_PATH);
}

/* Most files are ptop's own too, and so need not depend on a root directory that may hang. */
static bool search_same_inode(struct search *search)
{
	const struct binary_identity *identity = &search->request->identity;
	const char *path = search->request->path.text;
	struct stat status;

	return search->request->live && identity->inode && *path == '/' && !stat(path, &status) &&
	       status.st_ino == identity->inode &&
	       status.st_dev == makedev(identity->major, identity->minor) &&
	       consider(search, open_regular(path), path, BY_PATH);
}

static bool search_mapped(struct search *search)
{
	const struct binary_request *request = search->request;
	const char *path = request->path.text;

	if (search_same_inode(search) || search_roots(search, path) ||
	    (ends_with(path, DELETED) && search_roots(search, path_undeleted(path).text)))
		return true;
	return search_task(search, request->where.pid) ||
	       (request->where.tid != request->where.pid &&
		search_task(search, request->where.tid));
}

static bool search_kernel(struct search *search)
{
	const char *release = search->request->release;

	return guess(search, search->request->kernel_image) ||
	       guess(search, path_format("/boot/vmlinux-%s", release)) ||
	       guess(search, path_format("/usr/lib/debug/boot/vmlinux-%s", release)) ||
	       guess(search, path_format("/usr/lib/debug/lib/modules/%s/vmlinux", release)) ||
	       guess(search, path_format("/lib/modules/%s/build/vmlinux", release));
}

bool has_native_vdso(const struct mapped_by *where)
{
	/* A 32-bit process on a 64-bit kernel gets another, and has nothing above 4 GB. */
	return sizeof(void *) == 4 || !where->start || where->start > UINT32_MAX;
}

static bool search_vdso(struct search *search)
{
	const struct binary_request *request = search->request;

	if (request->identity.build_id.size)
		return consider(search, host_open_vdso(), "[vdso]", BY_GUESS);
	if (request->live ? has_native_vdso(&request->where) : request->same_kernel_release)
		search->fd = host_open_vdso();
	return search->fd >= 0;
}

static bool search_caches(struct search *search)
{
	const struct binary_request *request = search->request;
	const struct build_id *id = &request->identity.build_id;
	const char *member = request->identity.kind == BINARY_VDSO ? "vdso" : "elf";

	return consider(search, cache_open(request->cache.text, id, member), request->cache.text,
			BY_GUESS) ||
	       guess(search, download_path(id, "executable"));
}

static bool search_originals(struct search *search)
{
	bool has_id = search->request->identity.build_id.size;

	switch (search->request->identity.kind) {
	case BINARY_FILE:
		return search_mapped(search);
	case BINARY_VDSO:
		search->finding->status = SYMBOLS_OTHER_KERNEL;
		return search_vdso(search);
	case BINARY_KERNEL:
		return has_id && search_kernel(search);
	case BINARY_MODULE:
		return has_id && search_roots(search, search->request->path.text);
	default:
		return false;
	}
}

int request_find(const struct binary_request *request, struct finding *finding)
{
	struct search search = { request, finding, -1 };

	*finding = (struct finding){ .path = request->path, .status = SYMBOLS_NOT_FOUND };
	if (search_originals(&search) ||
	    (request->identity.build_id.size && search_caches(&search)))
		finding->status = SYMBOLS_OK;
	return search.fd;
}

bool request_still_matches(const struct binary_request *request, int fd, const struct stat *before)
{
	struct build_id seen;
	struct stat now;

	if (fstat(fd, &now) || now.st_size != before->st_size ||
	    timespec_nanoseconds(now.st_mtim) != timespec_nanoseconds(before->st_mtim))
		return false;
	/* It may also have changed just before @before was taken. */
	return request->identity.kind != BINARY_FILE || !check(request, fd, THROUGH_PROCESS, &seen);
}

int request_open(const struct binary_request *request)
{
	struct finding finding;

	return request_find(request, &finding);
}
