/* The reads of a task that wait for its mmap_lock, for one of its pages, or for its root. */
#include <elf.h>
#include <fcntl.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "base/text.h"
#include "base/workers.h"
#include "host/tasks.h"

size_t task_read_memory(int32_t tid, uint64_t address, void *bytes, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	struct iovec here = { bytes, size }, there = { (void *)(uintptr_t)address, size };
	ssize_t length = process_vm_readv(tid, &here, 1, &there, 1, 0);

	return MAX(length, 0);
}

struct bytes_call {
	struct host host;
	int32_t tid;
	uint64_t address;
	size_t size; /* what is wanted, and then what was read */
	char *bytes;
};

static void read_memory(void *data)
{
	struct bytes_call *reading = data;

	reading->bytes = malloc(reading->size);
	reading->size = reading->bytes ? task_read_memory(reading->tid, reading->address,
							  reading->bytes, reading->size)
				       : 0;
}

static void read_cmdline(void *data)
{
	struct bytes_call *reading = data;
	AUTO_CLOSE int fd =
		open(path_format("%s/%d/cmdline", reading->host.proc, reading->tid).text,
		     O_RDONLY | O_CLOEXEC);

	reading->bytes = malloc(reading->size);

	ssize_t size = reading->bytes ? read(fd, reading->bytes, reading->size) : 0;

	reading->size = MAX(size, 0);
}

static void free_bytes(void *data)
{
	free(((struct bytes_call *)data)->bytes);
}

static size_t read_bytes(void (*run)(void *), struct bytes_call reading, void *bytes)
{
	struct worker_call call = { .run = run,
				    .data = &reading,
				    .size = sizeof(reading),
				    .discard = free_bytes,
				    .key = reading.tid,
				    .reads_memory = run == read_memory };

	if (!workers_call(reading.host.workers, call))
		return 0;
	if (reading.size)
		memcpy(bytes, reading.bytes, reading.size);
	free(reading.bytes);
	return reading.size;
}

size_t host_task_memory(const struct host *host, int32_t tid, uint64_t address, void *bytes,
			size_t size)
{
	struct bytes_call reading = { .host = *host, .tid = tid, .address = address, .size = size };

	return read_bytes(read_memory, reading, bytes);
}

bool host_task_cmdline(const struct host *host, int32_t pid, struct buffer *words)
{
	struct bytes_call reading = { .host = *host, .tid = pid, .size = MAX_CMDLINE };
	char *room = buffer_room(words, MAX_CMDLINE);
	size_t size = room ? read_bytes(read_cmdline, reading, room) : 0;

	words->size += size;
	return size;
}

struct path_call {
	struct path path;
	bool exists;
};

static void look_for_path(void *data)
{
	struct path_call *search = data;

	search->exists = !access(search->path.text, F_OK);
}

bool host_task_has_perf_map(const struct host *host, int32_t pid)
{
	struct path_call search = { .path = path_format("/tmp/perf-%d.map", pid) };
	struct worker_call call = {
		.run = look_for_path, .data = &search, .size = sizeof(search), .key = pid
	};
	struct task_status status;

	if (host && host_task_status(host, pid, &status))
		search.path = path_format("%s/%d/root/tmp/perf-%d.map", host->proc, pid,
					  status.inner_pid);
	return workers_call(host ? host->workers : NULL, call) && search.exists;
}

static bool scan_field(const char **at, uint64_t *value, char separator)
{
	return scan_hex(at, value) && *(*at)++ == separator;
}

/* Newline is the one byte that the kernel escapes in this file. */
static void unescape_newlines(char *path)
{
	for (char *at = path; (at = strstr(at, "\\012"));) {
		*at++ = '\n';
		memmove(at, at + 3, strlen(at + 3) + 1);
	}
}

bool parse_maps_line(char *line, struct mmap_record *mmap)
{
	const char *at = line;
	uint64_t end, major, minor;
	char *path;

	*mmap = (struct mmap_record){};
	if (!scan_field(&at, &mmap->start, '-') || !scan_field(&at, &end, ' ') ||
	    end <= mmap->start || strnlen(at, 5) < 5)
		return false;
	mmap->executable = at[2] == 'x';
	at += 5;
	if (!scan_field(&at, &mmap->offset, ' ') || !scan_field(&at, &major, ':') ||
	    !scan_field(&at, &minor, ' '))
		return false;
	mmap->length = end - mmap->start;
	mmap->major = major;
	mmap->minor = minor;
	mmap->inode = strtoull(at, &path, 10);
	path += strspn(path, " ");
	unescape_newlines(path);
	mmap->path = *path ? path : "//anon";
	return true;
}

struct maps_scan {
	struct host host;
	int32_t pid, tid;
	uint64_t text_end; /* of the first file that has code */
	/* What has been found. The mappings point into @paths. */
	VECTOR(struct mmap_record) mappings;
	text_vector paths;
	struct error *error;
};

static void maps_scan_deinit(void *data)
{
	struct maps_scan *scan = data;

	vector_free(&scan->mappings);
	text_vector_free(&scan->paths);
	error_free(scan->error);
}

static struct error *add_mapping(struct maps_scan *scan, struct mmap_record mmap)
{
	TRY(text_vector_add(&scan->paths, mmap.path, strlen(mmap.path)));
	mmap.path = *vector_last(&scan->paths);
	return vector_push(&scan->mappings, mmap);
}

static bool is_memory(const struct mmap_record *mmap)
{
	return !mmap->inode || strstr(mmap->path, "hugepage");
}

static bool find_code_segment(int fd, Elf64_Phdr *segment)
{
	Elf64_Ehdr header;

	if (!read_exactly(fd, &header, sizeof(header), 0) || header.e_ident[EI_CLASS] != ELFCLASS64)
		return false;
	for (uint64_t i = 0; i < header.e_phnum; i++)
		if (read_exactly(fd, segment, sizeof(*segment),
				 header.e_phoff + i * sizeof(*segment)) &&
		    segment->p_type == PT_LOAD && segment->p_flags & PF_X)
			return true;
	return false;
}

/* If this memory lies where the executable's code was mapped, adds that mapping first. */
static struct error *add_remapped_text(struct maps_scan *scan, uint64_t copy)
{
	enum { START_CODE_FIELD = 26 };
	struct path link = path_format("%s/%d/exe", scan->host.proc, scan->pid), path = {};
	uint64_t start = host_task_stat_number(&scan->host, scan->pid, START_CODE_FIELD);
	uint64_t page = (uint64_t)getpagesize();
	AUTO_CLOSE int fd = open_regular(link.text);
	struct stat status;
	Elf64_Phdr segment;

	if (fd < 0 || fstat(fd, &status) || !find_code_segment(fd, &segment) ||
	    copy - (start - start % page) >= segment.p_memsz ||
	    readlink(link.text, path.text, sizeof(path.text) - 1) < 0)
		return NULL;
	scan->text_end = UINT64_MAX;
	return add_mapping(scan, (struct mmap_record){
					 .start = start - start % page,
					 .length = ROUND_UP(start % page + segment.p_memsz, page),
					 .offset = segment.p_offset - start % page,
					 .inode = status.st_ino,
					 .major = major(status.st_dev),
					 .minor = minor(status.st_dev),
					 .executable = true,
					 .path = path.text });
}

static struct error *add_line(void *context, char *line, bool *stop)
{
	struct maps_scan *scan = context;
	struct mmap_record mmap;

	if (!parse_maps_line(line, &mmap) || !mmap.executable)
		return NULL;
	/* The executable lies lowest, so a copy comes first or right after what is left of it. */
	if (is_memory(&mmap) && (!scan->text_end || scan->text_end == mmap.start))
		scan->error = add_remapped_text(scan, mmap.start);
	if (!scan->text_end)
		scan->text_end = is_memory(&mmap) ? 0 : mmap.start + mmap.length;
	if (!scan->error)
		scan->error = add_mapping(scan, mmap);
	*stop = scan->error != NULL;
	return NULL;
}

static void scan_maps(void *data)
{
	struct maps_scan *scan = data;
	AUTO_CLOSE int fd = host_task_open(&scan->host, scan->pid, scan->tid, "maps");

	/* The read fails if the process exits meanwhile. */
	if (fd >= 0)
		error_free(read_lines(fd, "maps", add_line, scan));
}

struct error *host_scan_maps(const struct host *host, int32_t pid, int32_t tid, record_sink *sink,
			     void *context)
{
	AUTO(maps_scan_deinit) struct maps_scan scan = { .host = *host, .pid = pid, .tid = tid };
	struct worker_call call = { .run = scan_maps,
				    .data = &scan,
				    .size = sizeof(scan),
				    .discard = maps_scan_deinit,
				    .key = pid };

	if (!workers_call(host->workers, call))
		return error_code(ETIMEDOUT, "the maps of process %d do not answer", pid);
	TRY(TAKE(scan.error));
	vector_for_each(mmap, &scan.mappings)
		TRY(sink(context, &(struct record){ .type = PERF_RECORD_MMAP2,
						    .misc = PERF_RECORD_MISC_USER,
						    .pid = pid,
						    .tid = tid,
						    .mmap = *mmap }));
	return NULL;
}
