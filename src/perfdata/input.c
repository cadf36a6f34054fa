#include "perfdata/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"

static struct error *folder_error(const struct input *input)
{
	if (!faccessat(input->fd, "data.0", F_OK, 0))
		return error_code(EISDIR,
				  "%s is a folder written by 'perf record --threads', which ptop "
				  "cannot read; 'perf inject -i FOLDER -o FILE' makes it one file",
				  input->name);
	return error_code(EISDIR, "%s is a folder, not a perf.data file", input->name);
}

struct error *input_open(struct input *input, const char *path)
{
	bool is_standard = !strcmp(path, "-");
	struct stat status;

	*input = (struct input){ .fd = -1 };
	TRY_ALLOC(input->name = strdup(is_standard ? "standard input" : path));
	input->fd = is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
				: open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (input->fd < 0 || fstat(input->fd, &status))
		return error_system(errno, "cannot open %s", input->name);
	if (S_ISDIR(status.st_mode))
		return folder_error(input);
	if (isatty(input->fd))
		return error_new("%s is a terminal, not a perf.data file", input->name);

	/* The files of /proc claim to be empty, and are best read as streams. */
	input->is_file = S_ISREG(status.st_mode) && status.st_size;
	if (input->is_file) {
		input->size = status.st_size;
		input->modified = timespec_nanoseconds(status.st_mtim);
		posix_fadvise(input->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	}
	return NULL;
}

void input_close(struct input *input)
{
	close_fd(&input->fd);
	free(TAKE(input->name));
}

ssize_t input_read(struct input *input, void *bytes, size_t size)
{
	if (input->is_file && input->offset >= input->size)
		return 0;

	ssize_t got = input->is_file ? pread(input->fd, bytes, size, (off_t)input->offset)
				     : read(input->fd, bytes, size);

	if (got >= 0) {
		input->offset += got;
		return got;
	}
	if (errno == EAGAIN) {
		poll(&(struct pollfd){ .fd = input->fd, .events = POLLIN }, 1, -1);
	} else if (errno != EINTR) {
		input->failure = errno;
		return 0;
	}
	return -1;
}

size_t input_read_fully(struct input *input, void *bytes, size_t size)
{
	size_t total = 0;
	ssize_t got;

	while (total < size && (got = input_read(input, (char *)bytes + total, size - total)))
		total += MAX(got, 0);
	return total;
}

static int open_temporary(void)
{
	int fd = open(getenv("TMPDIR") ?: "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	return fd >= 0 ? fd : memfd_create("perf.data", MFD_CLOEXEC);
}

struct error *input_spool(struct input *input, const void *start, size_t size)
{
	AUTO_CLOSE int copy = open_temporary();
	struct path name = path_format("a temporary copy of %s", input->name);

	if (copy < 0)
		return error_system(errno, "cannot create %s", name.text);
	TRY(write_all(copy, name.text, start, size));
	TRY(copy_file(input->fd, copy, name.text));
	close_fd(&input->fd);
	input->fd = TAKE_FD(copy);
	input->size = lseek(input->fd, 0, SEEK_CUR);
	input->is_file = true;
	return NULL;
}

struct error *input_load(const struct input *input, struct file_section section, struct buffer *out)
{
	uint64_t size = MIN(section.size, saturating_sub(input->size, section.offset));

	out->size = 0;
	if (size > MAX_SECTION_SIZE)
		return NULL;
	TRY_ALLOC(buffer_room(out, size));
	if (size && read_exactly(input->fd, out->data, size, section.offset))
		out->size = size;
	return NULL;
}
