#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/linux_abi.h"
#include "base/stream.h"

#define CHUNK (64 * KIB)
#define LOCK_RETRY_MICROSECONDS 5000

struct path path_format(const char *format, ...)
{
	struct path path;
	va_list arguments;

	va_start(arguments, format);
	if ((size_t)vsnprintf(path.text, sizeof(path.text), format, arguments) >= sizeof(path.text))
		path.text[0] = '\0';
	va_end(arguments);
	return path;
}

struct file_mark file_mark_of(const struct stat *status)
{
	return (struct file_mark){ status->st_dev, status->st_ino, status->st_size,
				   timespec_nanoseconds(status->st_mtim) };
}

bool file_marks_match(struct file_mark a, struct file_mark b)
{
	return !memcmp(&a, &b, sizeof(a));
}

struct path path_of_fd(int fd)
{
	return path_format("/proc/self/fd/%d", fd);
}

/* Turns an O_PATH descriptor, which it closes, into one for reading. */
static int reopen_regular(int handle)
{
	struct stat status;
	int fd = -1, code = EINVAL;

	if (handle < 0)
		return -1;
	if (!fstat(handle, &status) && S_ISREG(status.st_mode)) {
		/* O_NONBLOCK: a lease on the file would otherwise hold up the open. */
		fd = open(path_of_fd(handle).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		code = errno;
	}
	close(handle);
	errno = code;
	return fd;
}

int open_regular(const char *path)
{
	return reopen_regular(open(path, O_PATH | O_CLOEXEC));
}

/* For kernels without openat2. Stricter: it follows no symlink and no "..". */
static int walk_beneath(int root, const char *path)
{
	struct path copy = path_format("%s", path);
	AUTO_CLOSE int at = fcntl(root, F_DUPFD_CLOEXEC, 0);
	char *rest;

	for (char *name = strtok_r(copy.text, "/", &rest); name && at >= 0;
	     name = strtok_r(NULL, "/", &rest)) {
		int next = openat(at, strcmp(name, "..") != 0 ? name : "",
				  O_PATH | O_NOFOLLOW | O_CLOEXEC);

		close(at);
		at = next;
	}
	return TAKE_FD(at);
}

static int open_in(int root, const char *path, int flags)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int handle = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));

	if (handle < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN))
		handle = walk_beneath(root, path);
	return reopen_regular(handle);
}

int open_regular_in(int root, const char *path)
{
	return open_in(root, path, 0);
}

int open_regular_nofollow_in(int root, const char *path)
{
	return open_in(root, path, O_NOFOLLOW);
}

const char *temporary_directory(void)
{
	const char *chosen = secure_getenv("TMPDIR");

	return chosen && *chosen ? chosen : "/tmp";
}

/* Not with O_TMPFILE, which some file systems lack. */
int open_temporary(void)
{
	struct path path = path_format("%s/ptop-XXXXXX", temporary_directory());
	int fd = mkostemp(path.text, O_CLOEXEC);

	if (fd >= 0)
		unlink(path.text);
	return fd;
}

/* Appends what one read gives. */
static struct error *read_more(int fd, const char *name, struct buffer *out, bool *ended)
{
	char *room = buffer_room(out, CHUNK);

	TRY_ALLOC(room);

	ssize_t size = TEMP_FAILURE_RETRY(read(fd, room, CHUNK));

	if (size < 0)
		return error_system(errno, "cannot read %s", name);
	out->size += size;
	*ended = !size;
	return NULL;
}

struct error *read_to_end(int fd, const char *name, size_t limit, struct buffer *out)
{
	for (bool ended = false; !ended;) {
		TRY(read_more(fd, name, out, &ended));
		if (out->size > limit)
			return error_code(EFBIG, "%s is larger than the limit of %zu bytes", name,
					  limit);
	}
	return NULL;
}

struct error *read_file(const char *path, size_t limit, struct buffer *out)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return error_system(errno, "cannot open %s", path);
	return read_to_end(fd, path, limit, out);
}

bool read_small_file(const char *path, char *text, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);

	text[length > 0 ? length - (text[length - 1] == '\n') : 0] = '\0';
	return length >= 0;
}

static bool parse_number(const char *text, int64_t *number)
{
	char *end;
	int64_t value = strtoll(text, &end, 0);

	if (end != text)
		*number = value;
	return end != text;
}

bool read_number_file(const char *path, int64_t *number)
{
	char text[32];

	return read_small_file(path, text, sizeof(text)) && parse_number(text, number);
}

bool reread_number(int fd, int64_t *number)
{
	char text[32] = {};

	return pread(fd, text, sizeof(text) - 1, 0) > 0 && parse_number(text, number);
}

bool read_exactly(int fd, void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t length = TEMP_FAILURE_RETRY(
			pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done)));

		if (length <= 0)
			return false;
		done += length;
	}
	return true;
}

struct error *read_lines(int fd, const char *name, line_visitor *visit, void *context)
{
	AUTO_BUFFER struct buffer pending = {};
	bool ended = false, stop = false, skipping = false;

	while (!ended && !stop) {
		TRY(read_more(fd, name, &pending, &ended));
		if (ended && pending.size)
			buffer_u8(&pending, '\n');

		char *line = pending.data, *limit = line + pending.size, *end;

		for (; !stop && (end = memchr(line, '\n', limit - line)); line = end + 1) {
			*end = '\0';
			if (!skipping)
				TRY(visit(context, line, &stop));
			skipping = false;
		}
		skipping |= (size_t)(limit - line) > CHUNK;
		pending.size = skipping ? 0 : limit - line;
		memmove(pending.data, line, pending.size);
	}
	return NULL;
}

struct error *write_all(int fd, const char *name, const void *bytes, size_t size)
{
	struct stat status;
	bool is_stream = !fstat(fd, &status) && !S_ISREG(status.st_mode);

	for (size_t done = 0; done < size;) {
		const char *rest = (const char *)bytes + done;

		if (is_stream && !stream_wait(fd))
			return error_code(ETIMEDOUT, "gave up writing %s, as nobody reads it",
					  name);

		ssize_t length = is_stream ? stream_write_some(fd, rest, size - done)
					   : write(fd, rest, size - done);

		if (length < 0 && errno != EINTR)
			return error_system(errno, "cannot write %s", name);
		done += MAX(length, 0);
	}
	return NULL;
}

struct error *write_buffer(int fd, const char *name, struct buffer *buffer)
{
	TRY(buffer_check(buffer));
	return write_all(fd, name, buffer->data, TAKE_OR(buffer->size, 0));
}

struct error *copy_file(int from, int to, const char *name)
{
	return copy_at_most(from, to, name, UINT64_MAX);
}

struct error *copy_at_most(int from, int to, const char *name, uint64_t limit)
{
	AUTO_BUFFER struct buffer chunk = {};

	for (bool ended = false; !ended && limit;) {
		TRY(read_more(from, name, &chunk, &ended));
		chunk.size = MIN(chunk.size, limit);
		limit -= chunk.size;
		TRY(write_buffer(to, name, &chunk));
	}
	return NULL;
}

void raise_file_limit(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

int lock_within(int fd, uint64_t patience)
{
	uint64_t deadline = clock_now() + patience;

	while (flock(fd, LOCK_EX | LOCK_NB)) {
		if (errno != EWOULDBLOCK || clock_now() > deadline)
			return errno;
		usleep(LOCK_RETRY_MICROSECONDS);
	}
	return 0;
}

struct path find_program(const char *name)
{
	const char *folders = getenv("PATH") ?: "";

	while (*folders && !strchr(name, '/')) {
		int length = (int)strcspn(folders, ":");
		struct path path = path_format("%.*s/%s", length, folders, name);

		if (!access(path.text, X_OK))
			return path;
		folders += length + (folders[length] == ':');
	}
	return path_format("%s", strchr(name, '/') && !access(name, X_OK) ? name : "");
}
