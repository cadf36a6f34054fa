#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/linux_abi.h"
#include "base/stream.h"
#include "base/text.h"
#include "base/trusted_path.h"
#include "base/units.h"

#define MAX_NAME_ATTEMPTS 10000
#define SUFFIX_ROOM 24
#define READER_CHECK_MICROSECONDS 20000

static struct error *cannot_reach(const char *path, int code)
{
	if (code != EPERM)
		return error_system(code, "cannot write %s", path);
	return error_code(code,
			  "will not write %s: it leads to a link, pipe or device of another user; "
			  "choose another name with -o",
			  path);
}

static struct error *open_directory(struct output *output)
{
	const char *path = output->path.text, *name = base_name(path);

	if (!*name)
		return error_system(*path ? EISDIR : ENOENT, "cannot write '%s'", path);
	if (strlen(name) > NAME_MAX - SUFFIX_ROOM)
		return error_system(ENAMETOOLONG, "cannot write %s", path);
	text_copy(output->name, sizeof(output->name), name);

	int code = trusted_path_walk(&output->directory, output_sibling(output, "").text, false);

	return code ? cannot_reach(path, code) : NULL;
}

/* Sets @stream to an O_PATH descriptor if the name leads to a device or pipe. */
static struct error *find_stream(const struct output *output, int *stream)
{
	AUTO_CLOSE int at = fcntl(output->directory, F_DUPFD_CLOEXEC, 0);
	const char *path = output->path.text;
	int code = at < 0 ? errno : trusted_path_walk(&at, output->name, false);
	bool is_inherited = starts_with(path, "/dev/std") || is_in_proc(output->directory);
	struct stat status;

	if (code)
		return code == ENOENT ? NULL : cannot_reach(path, code);
	if (fstat(at, &status) || S_ISDIR(status.st_mode))
		return cannot_reach(path, EISDIR);
	if (S_ISREG(status.st_mode) && !is_inherited)
		return NULL;
	if (!is_trusted_owner(&status) && !is_inherited)
		return cannot_reach(path, EPERM);
	*stream = TAKE_FD(at);
	return NULL;
}

/* NAME.SUFFIX, then NAME.SUFFIX-2 and so on. */
static void name_attempt(char *to, const char *name, const char *suffix, int attempt)
{
	struct label number = attempt > 1 ? format_label("-%d", attempt) : (struct label){};

	text_copy(to, NAME_MAX + 1, path_format("%s.%s%s", name, suffix, number.text).text);
}

static struct error *create_partial(struct output *output)
{
	char name[NAME_MAX + 1];

	/* What an earlier, killed run left is worth keeping, so take the next free name. */
	for (int attempt = 1; attempt <= MAX_NAME_ATTEMPTS; attempt++) {
		name_attempt(name, output->name, "partial", attempt);
		output->fd = openat(output->directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
				    0600);
		if (output->fd >= 0) {
			strcpy(output->partial, name);
			return NULL;
		}
		if (errno != EEXIST)
			break;
	}
	return error_system(errno, "cannot create %s", output_sibling(output, name).text);
}

static struct error *already_exists(const struct output *output)
{
	return error_code(EEXIST, "%s already exists; pass --force to replace it",
			  output->path.text);
}

/* Waits for a FIFO's reader, but not in open(), which a blocked signal could not end. */
static int open_stream(int stream)
{
	struct stat status;
	bool is_fifo = !fstat(stream, &status) && S_ISFIFO(status.st_mode);

	for (;; usleep(READER_CHECK_MICROSECONDS)) {
		int fd = open(path_of_fd(stream).text,
			      O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

		if (fd >= 0 || errno != ENXIO || !is_fifo || ending_signal_is_pending())
			return fd;
	}
}

struct error *output_open(struct output *output, const char *path, enum output_policy policy)
{
	AUTO_CLOSE int stream = -1;
	struct stat status;

	*output = OUTPUT_CLOSED;
	output->policy = policy;
	output->path = path_format("%s", path);
	if (!strcmp(path, "-")) {
		output->path = path_format("standard output");
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
		return output->fd < 0 ? error_system(errno, "cannot write standard output") : NULL;
	}
	TRY(open_directory(output));
	TRY(find_stream(output, &stream));
	if (stream >= 0) {
		close_fd(&output->directory);
		output->fd = open_stream(stream);
		return output->fd < 0 ? error_system(errno, "cannot write %s", path) : NULL;
	}
	if (policy == OUTPUT_REFUSE &&
	    !fstatat(output->directory, output->name, &status, AT_SYMLINK_NOFOLLOW))
		return already_exists(output);
	return create_partial(output);
}

void output_close(struct output *output)
{
	if (*output->partial)
		unlinkat(output->directory, output->partial, 0);
	*output->partial = '\0';
	close_fd(&output->fd);
	close_fd(&output->directory);
}

struct error *output_check(const char *path)
{
	AUTO(output_close) struct output output = OUTPUT_CLOSED;
	AUTO_CLOSE int stream = -1;

	if (!strcmp(path, "-"))
		return NULL;
	output.path = path_format("%s", path);
	TRY(open_directory(&output));
	TRY(find_stream(&output, &stream));
	if (stream < 0 && faccessat(output.directory, ".", W_OK, AT_EACCESS))
		return error_system(errno, "cannot write %s", path);
	return NULL;
}

static int rename_without_replacing(int directory, const char *from, const char *to)
{
	if (!syscall(SYS_renameat2, directory, from, directory, to, RENAME_NOREPLACE))
		return 0;
	if (errno != EINVAL && errno != ENOSYS)
		return -1;
	/* NFS has no such rename, but linking refuses an existing name just as well. */
	return linkat(directory, from, directory, to, 0) ?: unlinkat(directory, from, 0);
}

/* Renames the file that has the output's name after the time it was written. */
static struct error *move_old_aside(struct output *output)
{
	struct stat status;

	if (fstatat(output->directory, output->name, &status, AT_SYMLINK_NOFOLLOW))
		return NULL;

	struct label stamp =
		format_wall_time(timespec_nanoseconds(status.st_mtim), "%Y%m%d-%H%M%S");

	for (int attempt = 1; attempt <= MAX_NAME_ATTEMPTS; attempt++) {
		name_attempt(output->old, output->name, stamp.text, attempt);
		if (!rename_without_replacing(output->directory, output->name, output->old))
			return NULL;
		if (errno != EEXIST)
			break;
	}
	*output->old = '\0';
	/* Another ptop that writes to this name has moved it first. */
	if (errno == ENOENT)
		return NULL;
	return error_system(errno, "cannot rename the earlier %s", output->path.text);
}

static struct error *rename_into_place(struct output *output)
{
	int directory = output->directory;

	if (output->policy == OUTPUT_REPLACE) {
		if (!renameat(directory, output->partial, directory, output->name))
			return NULL;
	} else {
		/* Another ptop may take the name between the two renames. */
		for (int attempt = 0; attempt < MAX_NAME_ATTEMPTS; attempt++) {
			if (!rename_without_replacing(directory, output->partial, output->name))
				return NULL;
			if (errno != EEXIST)
				break;
			if (output->policy == OUTPUT_REFUSE)
				return already_exists(output);
			TRY(move_old_aside(output));
		}
	}
	return error_system(errno, "cannot rename %s to %s", output->partial, output->path.text);
}

struct error *output_commit(struct output *output)
{
	if (output_is_stream(output))
		return NULL;
	if (fdatasync(output->fd) && errno != EINVAL)
		return error_system(errno, "cannot write %s", output->path.text);
	TRY(rename_into_place(output));
	*output->partial = '\0';
	return NULL;
}

struct path output_keep_partial(struct output *output)
{
	struct path path = output_sibling(output, output->partial);

	*output->partial = '\0';
	return path;
}

struct path output_sibling(const struct output *output, const char *name)
{
	const char *path = output->path.text;

	return path_format("%.*s%s", (int)(base_name(path) - path), path, name);
}
