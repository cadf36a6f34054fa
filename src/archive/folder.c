#include "archive/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/directory.h"
#include "base/trusted_path.h"

struct error *folder_open(struct folder *folder, const char *path, struct archive_limits limits)
{
	AUTO_CLOSE int at = -1;
	struct stat status;

	*folder = (struct folder){ path_format("%s", path), limits, .fd = -1, .segment = -1 };

	int code = trusted_path_walk(&at, path, true);

	if (code || (folder->fd = openat(at, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
	    fstat(folder->fd, &status))
		return error_system(code ?: errno, "cannot open the archive %s", path);
	if (status.st_uid != geteuid() || status.st_mode & S_ISVTX)
		return error_new("%s is shared or another user's, and an archive is private; name "
				 "a new folder",
				 path);
	if (flock(folder->fd, LOCK_EX | LOCK_NB))
		return errno == EWOULDBLOCK
			       ? error_new("another ptop is recording into %s; stop it, or name "
					   "another folder",
					   path)
			       : error_system(errno, "cannot lock the archive %s", path);
	if (status.st_mode & (S_IRWXG | S_IRWXO) && fchmod(folder->fd, S_IRWXU))
		return error_system(errno, "cannot make the archive %s private", path);
	return NULL;
}

void folder_close(struct folder *folder)
{
	close_fd(&folder->segment);
	close_fd(&folder->fd);
}

/* One that was cut short at its very start has only a part of the magic. */
static bool is_own_segment(const struct folder *folder, const char *name)
{
	AUTO_CLOSE int fd = open_regular_nofollow_in(folder->fd, name);
	char magic[SEGMENT_MAGIC_SIZE - 1];
	ssize_t size = fd < 0 ? -1 : read(fd, magic, sizeof(magic));

	return size >= 0 && !memcmp(magic, SEGMENT_MAGIC, size);
}

static int newest_first(const void *a, const void *b)
{
	return strcmp(*(char *const *)b, *(char *const *)a);
}

static struct error *prune(const struct folder *folder)
{
	AUTO(text_vector_free) text_vector names = {};
	uint64_t size = folder->limits.max_size / SEGMENTS_IN_MAX_SIZE;
	uint64_t oldest = saturating_sub(clock_read(CLOCK_REALTIME), folder->limits.retain);
	struct stat status;

	TRY(list_directory(path_format("/proc/self/fd/%d", folder->fd).text, &names));
	vector_sort(&names, newest_first);
	vector_for_each(name, &names) {
		if (!is_segment_name(*name) ||
		    fstatat(folder->fd, *name, &status, AT_SYMLINK_NOFOLLOW))
			continue;
		size += status.st_size;
		if ((size > folder->limits.max_size ||
		     timespec_nanoseconds(status.st_mtim) < oldest) &&
		    is_own_segment(folder, *name))
			unlinkat(folder->fd, *name, 0);
	}
	return NULL;
}

static struct error *begin_segment(struct folder *folder, const char *name)
{
	close_fd(&folder->segment);
	folder->segment_name = path_format("%s", name);
	folder->segment_size = 0;
	TRY(prune(folder));
	folder->segment = openat(folder->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				 S_IRUSR | S_IWUSR);
	if (folder->segment < 0 || fsync(folder->fd))
		return error_system(errno, "cannot write to the archive %s", folder->path.text);
	return NULL;
}

struct error *folder_append(struct folder *folder, const char *name, const struct buffer *bytes)
{
	if (strcmp(name, folder->segment_name.text) != 0)
		TRY(begin_segment(folder, name));

	struct error *error =
		write_all(folder->segment, folder->path.text, bytes->data, bytes->size);

	if (!error && fdatasync(folder->segment))
		error = error_system(errno, "cannot write to the archive %s", folder->path.text);
	if (!error)
		folder->segment_size += bytes->size;
	else if (!folder->segment_size)
		unlinkat(folder->fd, name, 0);
	return error;
}
