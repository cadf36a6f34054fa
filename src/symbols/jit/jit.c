#include "symbols/jit/jit.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/units.h"
#include "host/tasks.h"

#define PIECE_SIZE (2 * MAX_JIT_ENTRY)
#define MAX_READ_PER_POLL (8 * MIB)
#define MAX_READ_AT_ONCE GIB
/* Entries looked at in one reading. A line of a real map takes some dozens. */
#define MAX_SEARCH_STEPS (128 * MIB)
#define FINGERPRINT_SIZE 256
#define DIRECTORY_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

#define FIRST_PAUSE (50 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)
#define LIFE_CHECK_INTERVAL SECOND
/* How long a map is still expected after its process has gone. */
#define AFTERLIFE (2 * SECOND)
/* A process's start time and a file's mtime both come from coarse clocks. */
#define CLOCK_SLACK (50 * MILLISECOND)

struct jit *jit_new(int32_t pid, uint64_t not_before)
{
	struct jit *jit = malloc(sizeof(*jit));

	if (jit)
		*jit = (struct jit){ .status = SYMBOLS_NO_PERF_MAP,
				     .pid = pid,
				     .inner_pid = pid,
				     .owner = geteuid(),
				     .started = not_before,
				     .tmp_fd = -1,
				     .map_fd = -1,
				     .dump_fd = -1 };
	return jit;
}

static void finish(struct jit *jit)
{
	close_fd(&jit->tmp_fd);
	close_fd(&jit->map_fd);
	close_fd(&jit->dump_fd);
	jit->is_behind = false;
	jit->is_finished = true;
}

void jit_free(struct jit *jit)
{
	if (!jit)
		return;
	finish(jit);
	code_map_deinit(&jit->code);
	free(jit->dump_path);
	free(jit);
}

struct error *jit_set_dump(struct jit *jit, const char *path, uint64_t inode)
{
	if (jit->dump_path)
		return NULL;
	TRY_ALLOC(jit->dump_path = strdup(path));
	jit->mapped_inode = inode;
	jit->next_look = 0;
	jit->is_finished = false;
	return NULL;
}

static int open_directory(const char *path)
{
	return open(path, DIRECTORY_FLAGS);
}

static int open_root(const struct jit *jit, const struct host *host)
{
	return open_directory(path_format("%s/%d/root", host->proc, jit->pid).text);
}

/* A /tmp of its own is kept open, since a runtime may write its map as it exits. */
static void keep_private_tmp(struct jit *jit, const struct host *host)
{
	AUTO_CLOSE int root = open_root(jit, host);
	AUTO_CLOSE int tmp = root < 0 ? -1 : openat(root, "tmp", DIRECTORY_FLAGS | O_NOFOLLOW);
	struct stat theirs, ours;

	if (tmp < 0 || fstat(tmp, &theirs))
		return;
	jit->shares_tmp = !stat("/tmp", &ours) && theirs.st_dev == ours.st_dev &&
			  theirs.st_ino == ours.st_ino;
	if (!jit->shares_tmp)
		jit->tmp_fd = TAKE_FD(tmp);
}

static void meet_process(struct jit *jit, const struct jit_look *look)
{
	const struct host *host = &look->config->host;
	struct task_status status;

	jit->was_seen = host_task_status(host, jit->pid, &status);
	if (jit->was_seen) {
		jit->inner_pid = status.inner_pid ?: jit->pid;
		jit->owner = status.uid;
		jit->birth = host_task_start_time(host, jit->pid);
		if (jit->birth)
			jit->started = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) +
				       jit->birth;
		keep_private_tmp(jit, host);
	} else if (look->parent > 0 && host_task_status(host, look->parent, &status)) {
		jit->owner = status.uid;
	}
	/* What the process's earlier program announced says nothing about this one. */
	if (look->executed_at) {
		uint64_t executed = clock_read(CLOCK_REALTIME) - clock_now() + look->executed_at;

		jit->started = MAX(jit->started, executed);
	}
}

/* Ends the watch if the pid has gone to another process, whose files have the same names. */
static void check_life(struct jit *jit, const struct jit_look *look)
{
	const struct host *host = &look->config->host;
	uint64_t birth = host_task_start_time(host, jit->pid);
	struct task_status status;

	jit->checked_at = look->now;
	if (!host_task_exists(host, jit->pid))
		jit->gone_at = jit->gone_at ?: look->now;
	else if (!host_task_status(host, jit->pid, &status))
		return;
	else if (jit->gone_at || !jit->was_seen || (birth && birth != jit->birth))
		finish(jit);
	else
		jit->owner = status.uid;
}

static bool is_trusted(const struct jit *jit, const struct stat *status)
{
	/* A second name may be another user's hard link to a file that they cannot read. */
	return (!status->st_uid || status->st_uid == jit->owner) && status->st_nlink <= 1 &&
	       file_mark_of(status).modified + CLOCK_SLACK >= jit->started;
}

static void note_status(struct jit *jit, enum symbol_status status)
{
	if (jit->status != SYMBOLS_NOT_IN_MAP)
		jit->status = status;
}

/* Opened anew each time, since a runtime may replace it. One that was deleted stays open. */
static void open_map(struct jit *jit)
{
	/* Under a pid of another namespace, a map in our /tmp may be another process's. */
	if (jit->tmp_fd < 0 && !jit->shares_tmp && jit->inner_pid != jit->pid)
		return;

	AUTO_CLOSE int ours = jit->tmp_fd < 0 ? open_directory("/tmp") : -1;
	int tmp = MAX(jit->tmp_fd, ours);
	struct label name = format_label("perf-%d.map", jit->inner_pid);
	AUTO_CLOSE int fd = tmp < 0 ? -1 : open_regular_nofollow_in(tmp, name.text);
	struct stat status;

	if (fd < 0 && errno == ENOENT)
		return;
	if (fd < 0 || fstat(fd, &status) || !is_trusted(jit, &status)) {
		note_status(jit, symbol_status_of_errno(fd < 0 ? errno : 0, SYMBOLS_UNTRUSTED_MAP));
		return;
	}
	close_fd(&jit->map_fd);
	jit->map_fd = TAKE_FD(fd);
	jit->has_map = true;
	jit->status = SYMBOLS_NOT_IN_MAP;
}

static void open_dump(struct jit *jit, const struct binaries_config *config)
{
	struct path path = path_undeleted(jit->dump_path);
	AUTO_CLOSE int root = config->live ? open_root(jit, &config->host) : -1;
	AUTO_CLOSE int fd = root < 0 ? -1 : open_regular_nofollow_in(root, path.text);
	AUTO_CLOSE int our_root = open_directory("/");
	struct stat status;

	if (fd < 0)
		fd = open_regular_nofollow_in(our_root, path.text);
	if (fd < 0 || !is_stored_file(fd) || fstat(fd, &status) || !is_trusted(jit, &status) ||
	    (jit->mapped_inode && status.st_ino != jit->mapped_inode))
		return;
	jit->dump_fd = TAKE_FD(fd);
	jit->dump_inode = status.st_ino;
	jit->status = SYMBOLS_NOT_IN_MAP;
}

int jit_open_dump(const struct jit *jit)
{
	if (jit->dump_fd >= 0)
		return fcntl(jit->dump_fd, F_DUPFD_CLOEXEC, 0);

	AUTO_CLOSE int fd = jit->dump_inode ? open_regular(jit->dump_path) : -1;
	struct stat status;

	return fd >= 0 && !fstat(fd, &status) && status.st_ino == jit->dump_inode ? TAKE_FD(fd)
										  : -1;
}

/* One reading of a process's files. */
struct reading {
	struct jit *jit;
	uint64_t now;
	uint64_t budget; /* of bytes */
	uint64_t steps;
	bool is_complete;  /* nothing more will be written */
	bool clocks_agree; /* the samples are on the clock that jitdump uses */
	uint8_t piece[PIECE_SIZE];
};

static struct code_entry entry_for(const struct reading *reading, const struct jit_code *code)
{
	return (struct code_entry){ .start = code->start,
				    .size = code->size,
				    .earliest = reading->jit->read_at,
				    .latest = MAX(reading->now, reading->jit->read_at + 1),
				    .code_offset = code->code_offset,
				    .binding = STB_GLOBAL };
}

/* Files that pile entries on one address would take quadratic time, so they are given up on. */
static const struct code_entry *search(struct reading *reading, uint64_t address, uint64_t time)
{
	struct code_map *map = &reading->jit->code;

	if (reading->steps > MAX_SEARCH_STEPS)
		code_map_close(map, reading->jit->read_at);
	if (map->is_full)
		return NULL;
	return code_map_entry(map, code_map_search(map, address, time, &reading->steps));
}

static bool is_known(struct reading *reading, const struct jit_code *code)
{
	const struct code_map *map = &reading->jit->code;
	const struct code_entry *entry = search(reading, code->start, UINT64_MAX);

	return entry && entry->start == code->start && entry->size == code->size &&
	       !strncmp(code_map_name(map, entry), code->name, code->name_length) &&
	       !code_map_name(map, entry)[code->name_length];
}

static struct error *add_from_map(void *context, const struct jit_code *code)
{
	struct reading *reading = context;
	struct jit *jit = reading->jit;

	if (jit->is_rereading && is_known(reading, code))
		return NULL;

	struct code_entry entry = entry_for(reading, code);

	if (jit->is_behind && jit->map_parser.offset < jit->backlog_size)
		entry.latest = MAX(jit->backlog_seen_at, entry.earliest + 1);
	return code_map_add(&jit->code, entry, code->name, code->name_length);
}

static struct error *add_from_dump(void *context, const struct jit_code *code)
{
	struct reading *reading = context;
	struct code_map *map = &reading->jit->code;
	struct code_entry entry = entry_for(reading, code);

	if (reading->clocks_agree && !reading->jit->dump_parser.counts_cycles)
		entry.earliest = entry.latest = code->time;
	if (code->name)
		return code_map_add(map, entry, code->name, code->name_length);

	const struct code_entry *moved = search(reading, code->moved_from, entry.latest);

	if (!moved)
		return NULL;

	AUTO_FREE char *name = strdup(code_map_name(map, moved));

	TRY_ALLOC(name);
	return code_map_add(map, entry, name, strlen(name));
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
	struct jit *jit = reading->jit;
	struct perf_map_parser *parser = &jit->map_parser;
	bool is_same_size = mark.size == jit->map_mark.size;

	if (parser->offset && ((is_same_size && mark.modified != jit->map_mark.modified) ||
			       fingerprint(jit->map_fd, parser->offset) != jit->map_fingerprint)) {
		*parser = (struct perf_map_parser){};
		jit->is_rereading = true;
	}
	for (uint64_t before = UINT64_MAX; before != parser->offset;) {
		struct cursor piece = read_piece(reading, jit->map_fd, before = parser->offset);

		TRY(perf_map_parse(parser, piece, reading->is_complete && piece.left < PIECE_SIZE,
				   add_from_map, reading));
	}
	jit->map_fingerprint = fingerprint(jit->map_fd, parser->offset);
	jit->map_mark = reading->budget ? mark : (struct file_mark){};
	jit->is_rereading &= !reading->budget;
	return NULL;
}

static struct error *read_dump(struct reading *reading)
{
	struct jitdump_parser *parser = &reading->jit->dump_parser;

	for (uint64_t before = UINT64_MAX; before != parser->offset;)
		TRY(jitdump_parse(
			parser, read_piece(reading, reading->jit->dump_fd, before = parser->offset),
			add_from_dump, reading));
	return NULL;
}

static bool samples_are_monotonic(const struct binaries_config *config)
{
	if (config->live || !config->recording || !config->recording->events.count)
		return true;

	const struct perf_event_attr *attr = &config->recording->events.items[0].attr;

	return attr->use_clockid && attr->clockid == CLOCK_MONOTONIC;
}

struct news {
	struct file_mark map_mark;
	bool in_map, in_dump;
};

static struct news find_news(const struct jit *jit)
{
	struct news news = {};
	struct stat status;

	if (jit->map_fd >= 0 && !fstat(jit->map_fd, &status)) {
		news.map_mark = file_mark_of(&status);
		news.in_map = !file_marks_match(news.map_mark, jit->map_mark) ||
			      jit->map_parser.offset < news.map_mark.size;
	}
	news.in_dump = jit->dump_fd >= 0 && !jit->dump_parser.is_damaged &&
		       !fstat(jit->dump_fd, &status) &&
		       (uint64_t)status.st_size > jit->dump_parser.offset;
	return news;
}

static struct error *take_in(struct jit *jit, const struct jit_look *look, struct news news)
{
	bool live = look->config->live;
	AUTO_FREE struct reading *reading = malloc(sizeof(*reading));

	TRY_ALLOC(reading);
	reading->jit = jit;
	reading->steps = 0;
	reading->now = live ? look->now : UINT64_MAX;
	reading->budget = live && !look->thorough ? MAX_READ_PER_POLL : MAX_READ_AT_ONCE;
	reading->is_complete = !live || jit->gone_at;
	reading->clocks_agree = samples_are_monotonic(look->config);
	if (news.in_dump)
		TRY(read_dump(reading));
	if (news.in_map)
		TRY(read_map(reading, news.map_mark));
	if (!live)
		return NULL;
	if (reading->budget)
		jit->read_at = look->now;
	if (!jit->is_behind) {
		jit->backlog_size = news.map_mark.size;
		jit->backlog_seen_at = look->now;
	}
	jit->is_behind = !reading->budget;
	return NULL;
}

static void open_files(struct jit *jit, const struct jit_look *look)
{
	if (look->maybe_this_host)
		open_map(jit);
	else
		note_status(jit, SYMBOLS_OTHER_HOST);
	if (jit->dump_path && !jit->dump_inode)
		open_dump(jit, look->config);
}

static struct error *follow(struct jit *jit, const struct jit_look *look)
{
	if (!jit->was_seen && (!jit->checked_at || jit->gone_at))
		meet_process(jit, look);
	open_files(jit, look);

	struct news news = find_news(jit);

	if (news.in_map || news.in_dump || !jit->checked_at || jit->gone_at ||
	    look->now >= jit->checked_at + LIFE_CHECK_INTERVAL)
		check_life(jit, look);
	if (jit->is_finished)
		return NULL;
	if (news.in_map || news.in_dump)
		return take_in(jit, look, news);
	if (jit->gone_at && look->now >= jit->gone_at + AFTERLIFE) {
		finish(jit);
	} else if (jit->map_fd >= 0 || jit->dump_fd >= 0) {
		jit->read_at = look->now;
	} else {
		jit->pause = CLAMP(2 * jit->pause, FIRST_PAUSE, LONGEST_PAUSE);
		jit->next_look = look->now + jit->pause;
	}
	return NULL;
}

struct error *jit_refresh(struct jit *jit, const struct jit_look *look)
{
	if (jit->is_finished || (look->now < jit->next_look && !look->thorough))
		return NULL;
	jit->next_look = 0;
	if (look->config->live)
		return follow(jit, look);
	open_files(jit, look);

	struct error *error = take_in(jit, look, find_news(jit));

	finish(jit);
	return error;
}
