#include "perfdata/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"

static void note_status(struct input *input, const struct stat *status)
{
	/* The files of /proc claim to be empty, and are best read as streams. */
	input->is_file = S_ISREG(status->st_mode) && status->st_size;
	if (input->is_file) {
		input->size = status->st_size;
		input->modified = timespec_nanoseconds(status->st_mtim);
		posix_fadvise(input->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	}
}

static struct path part_path(const struct input *input, unsigned part)
{
	return path_format("%s/data.%u", input->folder, part);
}

static struct error *open_part(struct input *input, const char *path)
{
	struct stat status;

	close_fd(&input->fd);
	if ((input->fd = open_regular(path)) < 0 || fstat(input->fd, &status))
		return error_system(errno, "cannot open %s", path);

	char *name = strdup(path);

	TRY_ALLOC(name);
	free(TAKE_OR(input->name, name));
	input->size_before += TAKE_OR(input->size, 0);
	input->offset = 0;
	note_status(input, &status);
	return NULL;
}

/* As perf record writes with --threads or --kcore. */
static struct error *open_folder(struct input *input, const char *path)
{
	struct stat status;

	if (faccessat(input->fd, "data", F_OK, 0) ||
	    (faccessat(input->fd, "data.0", F_OK, 0) && faccessat(input->fd, "kcore_dir", F_OK, 0)))
		return error_code(EISDIR, "%s is a folder, not a perf.data file", input->name);
	TRY_ALLOC(input->folder = strdup(path));
	for (unsigned part = 0; !stat(part_path(input, part).text, &status); part++)
		input->size_after += status.st_size;
	return open_part(input, path_format("%s/data", path).text);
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
		return open_folder(input, path);
	if (isatty(input->fd))
		return error_new("%s is a terminal, not a perf.data file", input->name);
	note_status(input, &status);
	return NULL;
}

void input_close(struct input *input)
{
	close_fd(&input->fd);
	free(TAKE(input->name));
	free(TAKE(input->folder));
}

struct error *input_next_part(struct input *input, bool *found)
{
	*found = input->folder && !access(part_path(input, input->next_part).text, F_OK);
	if (!*found)
		return NULL;
	TRY(open_part(input, part_path(input, input->next_part++).text));
	input->size_after = saturating_sub(input->size_after, input->size);
	return NULL;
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

struct error *input_spool(struct input *input, const void *start, size_t size)
{
	AUTO_CLOSE int copy = open_temporary();
	struct path name = path_format("a temporary copy of %s", input->name);

	if (copy < 0)
		copy = memfd_create("perf.data", MFD_CLOEXEC);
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
	if (size > MAX_LOADED_SECTION)
		return NULL;
	TRY_ALLOC(buffer_room(out, size));
	if (size && read_exactly(input->fd, out->data, size, section.offset))
		out->size = size;
	return NULL;
}
