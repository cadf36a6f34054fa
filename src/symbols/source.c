#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"
#include "symbols/binary_private.h"
#include "symbols/lines.h"

#define MAX_SOURCE_BYTES (16 * MIB)

/* Leaves in errno the most telling reason for a failure. */
static int open_source(const struct binary *binary, const char *path)
{
	struct binary_request request;
	struct roots roots;
	int fd = -1, reason = ENOENT;

	/* A build that hides its directory leaves paths that only the current one can complete. */
	if (path[0] != '/')
		return open_regular(path);
	binary_make_request(binary, &request);
	roots_open(&roots, &request);
	for (size_t index = 0; index < roots.count && fd < 0; index++) {
		fd = open_regular_in(roots.fds[index], path);
		if (fd < 0 && errno != ENOENT)
			reason = errno;
	}
	roots_close(&roots);
	errno = reason;
	return fd;
}

/* Whoever built the binary chose the path, and must not get root to show what they cannot read. */
static bool may_show(const struct stat *source, const struct stat *binary)
{
	return geteuid() || source->st_mode & S_IROTH ||
	       (binary->st_uid && source->st_uid == binary->st_uid);
}

static struct error *split_lines(const struct buffer *bytes, text_vector *lines)
{
	for (size_t at = 0; at < bytes->size;) {
		const char *line = bytes->data + at, *end = memchr(line, '\n', bytes->size - at);
		size_t length = end ? (size_t)(end - line) : bytes->size - at;

		TRY(text_vector_add(lines, line, length - (length && line[length - 1] == '\r')));
		at += length + 1;
	}
	return NULL;
}

static struct error *explain(struct source_text *text, const char *problem)
{
	snprintf(text->problem, sizeof(text->problem), "%s", problem);
	return NULL;
}

static struct error *explain_unopened(struct source_text *text, int code)
{
	if (code == ENOENT || code == ENOTDIR)
		return explain(text, "the source file is not on this machine");
	if (code == EINVAL)
		return explain(text, "the source is not a regular file");
	snprintf(text->problem, sizeof(text->problem), "cannot open the source file: %s",
		 strerror(code));
	return NULL;
}

static struct error *read_text(int fd, size_t size, struct source_text *text)
{
	AUTO_BUFFER struct buffer bytes = {};

	TRY_ALLOC(buffer_room(&bytes, size));
	bytes.size = size;
	if (!read_exactly(fd, bytes.data, size, 0))
		return explain(text, "cannot read the source file");
	if (memchr(bytes.data, 0, size))
		return explain(text, "the source file is not text");

	struct error *error = split_lines(&bytes, &text->lines);

	if (error)
		text_vector_free(&text->lines);
	return error;
}

struct error *binary_read_source(const struct binary *binary, const char *path,
				 struct source_text *text)
{
	AUTO_CLOSE int code = binary_open(binary), fd = open_source(binary, path);
	struct stat source, built = {};

	*text = (struct source_text){};
	if (fd < 0 || fstat(fd, &source))
		return explain_unopened(text, errno);

	bool has_binary = code >= 0 && !fstat(code, &built);

	if (!may_show(&source, &built))
		return explain(text, "the source file is private; as root, ptop shows only files "
				     "that anyone can read or that belong to the binary's user");
	if (!source.st_size)
		return explain(text, "the source file is empty");
	if ((uint64_t)source.st_size > MAX_SOURCE_BYTES) {
		snprintf(text->problem, sizeof(text->problem), "the source file is larger than %s",
			 format_size(MAX_SOURCE_BYTES).text);
		return NULL;
	}
	text->newer_than_binary = has_binary && timespec_nanoseconds(source.st_mtim) >
							timespec_nanoseconds(built.st_mtim);
	return read_text(fd, source.st_size, text);
}
