#include "base/trusted_path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#define MAX_SYMLINKS 16

bool is_trusted_owner(const struct stat *status)
{
	return status->st_uid == 0 || status->st_uid == geteuid();
}

bool is_in_proc(int directory)
{
	struct statfs system;

	return !fstatfs(directory, &system) && system.f_type == PROC_SUPER_MAGIC;
}

static int make_missing(int at, const char *name)
{
	struct stat status;

	if (!fstatat(at, name, &status, AT_SYMLINK_NOFOLLOW))
		return 0;
	/* Under sudo the home may be another user's, where a directory of root's is in the way. */
	if (fstat(at, &status) || !is_trusted_owner(&status))
		return EPERM;
	return mkdirat(at, name, 0700) && errno != EEXIST ? errno : 0;
}

static int walk(int *at, const char *path, bool create, int *links_left);

static int walk_one(int *at, const char *name, int *links_left)
{
	/* Links in /proc, such as /dev/stdout leads to, are the kernel's and have no text. */
	AUTO_CLOSE int next =
		openat(*at, name, O_PATH | O_CLOEXEC | (is_in_proc(*at) ? 0 : O_NOFOLLOW));
	struct path target = {};
	struct stat status;

	if (next < 0 || fstat(next, &status))
		return errno;
	if (!S_ISLNK(status.st_mode)) {
		close(*at);
		*at = TAKE_FD(next);
		return 0;
	}
	if (!is_trusted_owner(&status))
		return EPERM;
	if (!(*links_left)-- || readlinkat(next, "", target.text, sizeof(target.text) - 1) < 0)
		return ELOOP;
	return walk(at, target.text, false, links_left);
}

static int walk(int *at, const char *path, bool create, int *links_left)
{
	struct path copy = path_format("%s", path);
	char *rest;
	int code = 0;

	if (*path == '/' || *at < 0) {
		close_fd(at);
		*at = open(*path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
		if (*at < 0)
			return errno;
	}
	for (char *name = strtok_r(copy.text, "/", &rest); name && !code;
	     name = strtok_r(NULL, "/", &rest))
		code = (create ? make_missing(*at, name) : 0) ?: walk_one(at, name, links_left);
	return code;
}

int trusted_path_walk(int *at, const char *path, bool create)
{
	int links_left = MAX_SYMLINKS;

	return strlen(path) < PATH_MAX ? walk(at, path, create, &links_left) : ENAMETOOLONG;
}
