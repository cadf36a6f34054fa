#include "symbols/jit/jit_files.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/units.h"
#include "host/tasks.h"

#define PIECE_SIZE (2 * MAX_JIT_ENTRY)
#define FINGERPRINT_SIZE 256
#define DIRECTORY_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

#define FIRST_PAUSE (50 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)
#define LIFE_CHECK_INTERVAL SECOND
/* How long a map is still expected after its process has gone. */
#define AFTERLIFE (2 * SECOND)
/* A process's start time and a file's mtime both come from coarse clocks. */
#define CLOCK_SLACK (50 * MILLISECOND)

struct jit_files jit_files_new(int32_t pid, uint64_t not_before)
{
	return (struct jit_files){ .status = SYMBOLS_NO_PERF_MAP,
				   .pid = pid,
				   .inner_pid = pid,
				   .owner = geteuid(),
				   .started = not_before,
				   .tmp_fd = -1,
				   .map_fd = -1,
				   .dump_fd = -1 };
}

void jit_files_finish(struct jit_files *files)
{
	close_fd(&files->tmp_fd);
	close_fd(&files->map_fd);
	close_fd(&files->dump_fd);
	files->is_behind = false;
	files->is_finished = true;
}

static int open_directory(const char *path)
{
	return open(path, DIRECTORY_FLAGS);
}

static int handle_of(int fd)
{
	return open(path_of_fd(fd).text, O_PATH | O_CLOEXEC);
}

static int open_root(const struct jit_files *files, const struct host *host)
{
	return open_directory(path_format("%s/%d/root", host->proc, files->pid).text);
}

/* A /tmp of its own is kept open, since a runtime may write its map as it exits. */
static void keep_private_tmp(struct jit_files *files, const struct host *host)
{
	AUTO_CLOSE int root = open_root(files, host);
	AUTO_CLOSE int tmp = root < 0 ? -1 : openat(root, "tmp", DIRECTORY_FLAGS | O_NOFOLLOW);
	struct stat theirs, ours;

	if (tmp < 0 || fstat(tmp, &theirs))
		return;
	files->shares_tmp = !stat("/tmp", &ours) && theirs.st_dev == ours.st_dev &&
			    theirs.st_ino == ours.st_ino;
	if (!files->shares_tmp)
		files->tmp_fd = TAKE_FD(tmp);
}

static void meet_process(struct jit_files *files, const struct jit_look *look)
{
	const struct host *host = &look->host;
	struct task_status status;

	files->was_seen = host_task_status(host, files->pid, &status);
	if (files->was_seen) {
		files->inner_pid = status.inner_pid ?: files->pid;
		files->owner = status.uid;
		files->birth = host_task_start_time(host, files->pid);
		if (files->birth)
			files->started = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) +
					 files->birth;
		keep_private_tmp(files, host);
	} else if (look->parent > 0 && host_task_status(host, look->parent, &status)) {
		files->owner = status.uid;
	}
	/* What the process's earlier program announced says nothing about this one. */
	if (look->executed_at) {
		uint64_t executed = clock_read(CLOCK_REALTIME) - clock_now() + look->executed_at;

		files->started = MAX(files->started, executed);
	}
}

/* Ends the watch if the pid has gone to another process, whose files have the same names. */
static void check_life(struct jit_files *files, const struct jit_look *look)
{
	const struct host *host = &look->host;
	uint64_t birth = host_task_start_time(host, files->pid);
	struct task_status status;

	files->checked_at = look->now;
	if (!host_task_exists(host, files->pid))
		files->gone_at = files->gone_at ?: look->now;
	else if (!host_task_status(host, files->pid, &status))
		return;
	else if (files->gone_at || !files->was_seen || (birth && birth != files->birth))
		jit_files_finish(files);
	else
		files->owner = status.uid;
}

static bool is_trusted(const struct jit_files *files, const struct stat *status)
{
	/* A second name may be another user's hard link to a file that they cannot read. */
	return (!status->st_uid || status->st_uid == files->owner) && status->st_nlink <= 1 &&
	       file_mark_of(status).modified + CLOCK_SLACK >= files->started;
}

static void note_status(struct jit_files *files, enum symbol_status status)
{
	if (files->status != SYMBOLS_NOT_IN_MAP)
		files->status = status;
}

/* Opened anew each time, since a runtime may replace it. One that was deleted stays open. */
static void open_map(struct jit_files *files)
{
	/* Under a pid of another namespace, a map in our /tmp may be another process's. */
	if (files->tmp_fd < 0 && !files->shares_tmp && files->inner_pid != files->pid)
		return;

	AUTO_CLOSE int ours = files->tmp_fd < 0 ? open_directory("/tmp") : -1;
	int tmp = MAX(files->tmp_fd, ours);
	struct label name = format_label("perf-%d.map", files->inner_pid);
	AUTO_CLOSE int fd = tmp < 0 ? -1 : open_regular_nofollow_in(tmp, name.text);
	struct stat status;

	if (fd < 0 && errno == ENOENT)
		return;
	if (fd < 0 || fstat(fd, &status) || !is_trusted(files, &status)) {
		note_status(files,
			    symbol_status_of_errno(fd < 0 ? errno : 0, SYMBOLS_UNTRUSTED_MAP));
		return;
	}
	close_fd(&files->map_fd);
	files->map_fd = handle_of(fd);
	files->has_map = true;
	files->status = SYMBOLS_NOT_IN_MAP;
}

static void open_dump(struct jit_files *files, const struct jit_look *look)
{
	struct path path = path_undeleted(look->dump_path.text);
	AUTO_CLOSE int root = look->live ? open_root(files, &look->host) : -1;
	AUTO_CLOSE int fd = root < 0 ? -1 : open_regular_nofollow_in(root, path.text);
	AUTO_CLOSE int our_root = open_directory("/");
	struct stat status;

	if (fd < 0)
		fd = open_regular_nofollow_in(our_root, path.text);
	if (fd < 0 || !is_stored_file(fd) || fstat(fd, &status) || !is_trusted(files, &status) ||
	    (look->mapped_inode && status.st_ino != look->mapped_inode))
		return;
	files->dump_fd = handle_of(fd);
	files->dump_inode = status.st_ino;
	files->status = SYMBOLS_NOT_IN_MAP;
}

/* One reading of a process's files. */
struct reading {
	struct jit_look *look;
	struct jit_files *files;
	uint64_t budget;  /* of bytes */
	bool is_complete; /* nothing more will be written */
	uint8_t piece[PIECE_SIZE];
};

static struct announced_code announcement_of(const struct reading *reading,
					     const struct jit_code *code)
{
	uint64_t now = reading->look->live ? reading->look->now : UINT64_MAX;

	return (struct announced_code){ .entry = { .start = code->start,
						   .size = code->size,
						   .earliest = reading->files->read_at,
						   .latest = MAX(now, reading->files->read_at + 1),
						   .code_offset = code->code_offset,
						   .binding = STB_GLOBAL },
					.moved_from = code->moved_from,
					.name = reading->look->names.size,
					.name_length = code->name_length,
					.has_moved = !code->name };
}

static struct error *announce(struct jit_look *look, const struct announced_code *code,
			      const char *name)
{
	buffer_add(&look->names, name, code->has_moved ? 0 : code->name_length);
	TRY(buffer_check(&look->names));
	return vector_push(&look->announced, *code);
}

static struct error *add_from_map(void *context, const struct jit_code *code)
{
	struct reading *reading = context;
	const struct jit_files *files = reading->files;
	struct announced_code added = announcement_of(reading, code);

	added.may_be_known = files->is_rereading;
	if (reading->look->live && files->is_behind &&
	    files->map_parser.offset < files->backlog_size)
		added.entry.latest = MAX(files->backlog_seen_at, added.entry.earliest + 1);
	return announce(reading->look, &added, code->name);
}

static struct error *add_from_dump(void *context, const struct jit_code *code)
{
	struct reading *reading = context;
	struct announced_code added = announcement_of(reading, code);

	if (reading->look->clocks_agree && !reading->files->dump_parser.counts_cycles)
		added.entry.earliest = added.entry.latest = code->time;
	return announce(reading->look, &added, code->name);
}

static struct cursor read_piece(struct reading *reading, int fd, uint64_t offset)
{
	ssize_t size = reading->budget ? pread(fd, reading->piece, PIECE_SIZE, (off_t)offset) : 0;

	size = MAX(size, 0);
	reading->budget = saturating_sub(reading->budget, size);
	return cursor_over(reading->piece, size, false);
}

/* Tells a map that has grown from one that was written again from the start, as java does it. */
static uint64_t fingerprint(int fd, uint64_t end)
{
	size_t size = MIN(end, FINGERPRINT_SIZE);
	uint8_t bytes[2 * FINGERPRINT_SIZE];

	if (!read_exactly(fd, bytes, size, 0) || !read_exactly(fd, bytes + size, size, end - size))
		return 0;
	return hash_bytes(bytes, 2 * size);
}

static struct error *read_map(struct reading *reading, struct file_mark mark)
{
	struct jit_files *files = reading->files;
	struct perf_map_parser *parser = &files->map_parser;
	bool is_same_size = mark.size == files->map_mark.size;
	AUTO_CLOSE int fd = open_regular(path_of_fd(files->map_fd).text);

	if (fd < 0)
		return NULL;
	if (parser->offset && ((is_same_size && mark.modified != files->map_mark.modified) ||
			       fingerprint(fd, parser->offset) != files->map_fingerprint)) {
		*parser = (struct perf_map_parser){};
		files->is_rereading = true;
	}
	for (uint64_t before = UINT64_MAX; before != parser->offset;) {
		struct cursor piece = read_piece(reading, fd, before = parser->offset);

		TRY(perf_map_parse(parser, piece, reading->is_complete && piece.left < PIECE_SIZE,
				   add_from_map, reading));
	}
	files->map_fingerprint = fingerprint(fd, parser->offset);
	files->map_mark = reading->budget ? mark : (struct file_mark){};
	files->is_rereading &= !reading->budget;
	return NULL;
}

static struct error *read_dump(struct reading *reading)
{
	struct jitdump_parser *parser = &reading->files->dump_parser;
	AUTO_CLOSE int fd = open_regular(path_of_fd(reading->files->dump_fd).text);

	for (uint64_t before = UINT64_MAX; before != parser->offset;)
		TRY(jitdump_parse(parser, read_piece(reading, fd, before = parser->offset),
				  add_from_dump, reading));
	return NULL;
}

struct news {
	struct file_mark map_mark;
	bool in_map, in_dump;
};

static struct news find_news(const struct jit_files *files)
{
	struct news news = {};
	struct stat status;

	if (files->map_fd >= 0 && !fstat(files->map_fd, &status)) {
		news.map_mark = file_mark_of(&status);
		news.in_map = !file_marks_match(news.map_mark, files->map_mark) ||
			      files->map_parser.offset < news.map_mark.size;
	}
	news.in_dump = files->dump_fd >= 0 && !files->dump_parser.is_damaged &&
		       !fstat(files->dump_fd, &status) &&
		       (uint64_t)status.st_size > files->dump_parser.offset;
	return news;
}

static struct error *take_in(struct jit_files *files, struct jit_look *look, struct news news)
{
	AUTO_FREE struct reading *reading = malloc(sizeof(*reading));

	TRY_ALLOC(reading);
	reading->look = look;
	reading->files = files;
	reading->budget = MAX_READ_PER_LOOK;
	reading->is_complete = !look->live || files->gone_at;
	if (news.in_dump)
		TRY(read_dump(reading));
	if (news.in_map)
		TRY(read_map(reading, news.map_mark));
	if (reading->budget && look->live)
		files->read_at = look->now;
	if (!files->is_behind) {
		files->backlog_size = news.map_mark.size;
		files->backlog_seen_at = look->now;
	}
	files->is_behind = !reading->budget;
	return NULL;
}

static void open_files(struct jit_files *files, const struct jit_look *look)
{
	if (look->maybe_this_host)
		open_map(files);
	else
		note_status(files, SYMBOLS_OTHER_HOST);
	if (*look->dump_path.text && !files->dump_inode)
		open_dump(files, look);
}

static struct error *follow(struct jit_files *files, struct jit_look *look)
{
	if (!files->was_seen && (!files->checked_at || files->gone_at))
		meet_process(files, look);
	open_files(files, look);

	struct news news = find_news(files);

	if (news.in_map || news.in_dump || !files->checked_at || files->gone_at ||
	    look->now >= files->checked_at + LIFE_CHECK_INTERVAL)
		check_life(files, look);
	if (files->is_finished)
		return NULL;
	if (news.in_map || news.in_dump || files->is_behind)
		return take_in(files, look, news);
	if (files->gone_at && look->now >= files->gone_at + AFTERLIFE) {
		jit_files_finish(files);
	} else if (files->map_fd >= 0 || files->dump_fd >= 0) {
		files->read_at = look->now;
	} else {
		files->pause = CLAMP(2 * files->pause, FIRST_PAUSE, LONGEST_PAUSE);
		files->next_look = look->now + files->pause;
	}
	return NULL;
}

void jit_files_look(void *data)
{
	struct jit_look *look = data;
	struct jit_files *files = &look->files;

	files->next_look = 0;
	if (look->live) {
		look->error = follow(files, look);
		return;
	}
	open_files(files, look);
	look->error = take_in(files, look, find_news(files));
	if (look->error || !files->is_behind)
		jit_files_finish(files);
}
