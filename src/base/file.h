/* Reading and writing whole, and opening files at paths that other users control. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/buffer.h"

struct path {
	char text[PATH_MAX];
};

/* A path that does not fit becomes "", which no system call accepts. */
PRINTF(1, 2) struct path path_format(const char *format, ...);

/* Tells whether a file is still what it was. All zeroes is no file. */
struct file_mark {
	uint64_t device, inode, size, modified;
};

struct file_mark file_mark_of(const struct stat *status);
bool file_marks_match(struct file_mark a, struct file_mark b);

/*
 * Opens @path for reading if it is a regular file. A FIFO or device is never opened at all, since
 * opening one can block or have effects. Returns the fd, or -1 with errno set.
 */
int open_regular(const char *path);
/* The same, with "/", ".." and symlinks confined to the directory @root. */
int open_regular_in(int root, const char *path);
/* The same, but the last component must not be a symlink. */
int open_regular_nofollow_in(int root, const char *path);

/* The path by which the file of a descriptor can be opened again, even if it has been deleted. */
struct path path_of_fd(int fd);

/* $TMPDIR, or else /tmp. */
const char *temporary_directory(void);
/* An empty file there that has no name. Returns the fd, or -1 with errno set. */
int open_temporary(void);

/* Appends the rest of @fd, and fails beyond @limit bytes. @name is for errors. */
MUST_CHECK struct error *read_to_end(int fd, const char *name, size_t limit, struct buffer *out);
MUST_CHECK struct error *read_file(const char *path, size_t limit, struct buffer *out);
/* Reads a short file of /proc or /sys, without its last newline. */
bool read_small_file(const char *path, char *text, size_t size);
bool read_number_file(const char *path, int64_t *number);
/* The same for an open file of /proc or /sys, which gives its present value each time. */
bool reread_number(int fd, int64_t *number);
bool read_exactly(int fd, void *bytes, size_t size, uint64_t offset);

/* Takes an exclusive flock(). Returns 0 or an errno value: EWOULDBLOCK after @patience nanoseconds.
 */
int lock_within(int fd, uint64_t patience);

/* Calls @visit for each line of @fd, in constant memory. Lines above 64 KB are skipped. */
typedef struct error *line_visitor(void *context, char *line, bool *stop);
MUST_CHECK struct error *read_lines(int fd, const char *name, line_visitor *visit, void *context);

MUST_CHECK struct error *write_all(int fd, const char *name, const void *bytes, size_t size);
/* Writes @buffer and empties it. */
MUST_CHECK struct error *write_buffer(int fd, const char *name, struct buffer *buffer);
/* Copies the rest of @from. */
MUST_CHECK struct error *copy_file(int from, int to, const char *name);
/* The same, but stops after @limit bytes. */
MUST_CHECK struct error *copy_at_most(int from, int to, const char *name, uint64_t limit);

/* Lets the process open as many files as its hard limit allows. */
void raise_file_limit(void);

/* Gives the file that a shell would run for @name, or "". */
struct path find_program(const char *name);
