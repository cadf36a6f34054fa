/* Which build a mapping is, when its record does not say. */
#include <elf.h>

#include "record/wall_clock.h"
#include "symbols/registry.h"

struct examined_key {
	uint64_t device, inode;
};

struct examined_file {
	struct examined_key key;
	bool is_examined, is_other_format;
	struct build_id id;
	uint32_t stamp;
	uint64_t modified;
	uint64_t written; /* by the wall clock: its contents are not newer than this */
};

struct table examined_files_new(void)
{
	return TABLE_OF(struct examined_file, struct examined_key);
}

void binaries_forget_examined(struct binaries *binaries)
{
	table_deinit(&binaries->examined);
}

static bool is_other_format(int fd)
{
	char magic[SELFMAG];

	return read_exactly(fd, magic, SELFMAG, 0) && memcmp(magic, ELFMAG, SELFMAG) != 0;
}

struct examination {
	struct binary_request request;
	struct examined_file file;
	bool is_running; /* it is the program of the process, and so cannot have been written to */
};

static void examine(void *data)
{
	struct examination *examination = data;
	struct examined_file *file = &examination->file;
	AUTO_CLOSE int fd = request_open(&examination->request);
	struct stat status;

	if (fd < 0)
		return;
	if (!file->is_examined) {
		file->id = build_id_of_file(fd);
		file->is_other_format = !file->id.size && is_other_format(fd);
	}
	/* Only now, so that a change while the id was read shows. */
	if (fstat(fd, &status))
		return;
	if (file->is_examined) {
		examination->is_running = change_stamp(&status) == file->stamp &&
					  is_running_program(&examination->request, &status);
		return;
	}
	file->is_examined = true;
	file->stamp = change_stamp(&status);
	file->modified = timespec_nanoseconds(status.st_mtim);
	file->written = time_written(&status);
}

/*
 * Fills in @file; or if that has been done, tells whether the process still runs it. A file that
 * does not answer stays unexamined, and is then known by its inode.
 */
static bool examine_live(const struct binaries *binaries, const struct binary_identity *identity,
			 const struct mapped_by *where, struct examined_file *file)
{
	struct examination examination = { .file = *file };
	struct worker_call call = { .run = examine,
				    .data = &examination,
				    .size = sizeof(examination),
				    .key = file->key.device };

	binaries_make_request(binaries, identity, where, &examination.request);
	if (workers_call(binaries->config.workers, call))
		*file = examination.file;
	return examination.is_running;
}

static void examine_recorded(const struct binary_identity *identity, struct examined_file *file)
{
	struct stat status;

	file->is_examined = true;
	if (stat(identity->path, &status) || status.st_ino != identity->inode)
		return;

	AUTO_CLOSE int fd = open_regular(identity->path);

	file->written = time_written(&status);
	file->is_other_format = fd >= 0 && is_stored_file(fd) && is_other_format(fd);
}

static void mark(struct binary_identity *identity, uint32_t stamp, uint64_t modified)
{
	identity->generation = pair_key(stamp, (uint32_t)identity->generation);
	identity->modified = modified;
}

/* ptop hears of a mapping up to a poll later. By then its inode may hold another program. */
static void identify_live(const struct binaries *binaries, struct binary_identity *identity,
			  const struct mapped_by *where, struct examined_file *file)
{
	uint64_t now = clock_read(CLOCK_REALTIME);
	uint64_t mapped = now - saturating_sub(clock_now(), where->mapped_at);
	bool is_overwritten = where->mapped_at && file->written > mapped && file->written <= now;

	/* If only the ctime is newer, the program may just have been renamed. */
	if (is_overwritten &&
	    (file->modified > mapped || !examine_live(binaries, identity, where, file)))
		mark(identity, STAMP_OVERWRITTEN, 0);
	else if (file->id.size)
		identity->build_id = file->id;
	else
		mark(identity, file->stamp, file->modified);
}

/* Without a clock in the recording, its end is taken to be when the file was written. */
static uint64_t wall_time_of(const struct binaries_config *config, uint64_t time)
{
	return recording_wall_time(config->recording, time)
		       ?: saturating_sub(config->recorded_before,
					 saturating_sub(config->sample_times.to, time));
}

static void identify_recorded(const struct binaries_config *config,
			      struct binary_identity *identity, uint64_t mapped_at,
			      const struct examined_file *file)
{
	if (file->written > wall_time_of(config, MAX(mapped_at, config->sample_times.from)) &&
	    file->written <= config->recorded_before)
		mark(identity, STAMP_OVERWRITTEN, 0);
}

bool binaries_identify(struct binaries *binaries, struct binary_identity *identity,
		       const struct mapped_by *where)
{
	const struct binaries_config *config = &binaries->config;
	struct examined_file alone = { .key = { pair_key(identity->major, identity->minor),
						identity->inode } };
	struct examined_file *file = &alone;
	uint32_t number;

	if (identity->build_id.size || identity_stamp(identity))
		return true;
	if (!config->live && (!config->sample_times.to || !identity->inode))
		return true;
	if (identity->inode && !failed(table_intern(&binaries->examined, &alone.key, &number)))
		file = table_at(&binaries->examined, number);
	if (!file->is_examined && config->live)
		examine_live(binaries, identity, where, file);
	else if (!file->is_examined)
		examine_recorded(identity, file);
	if (!config->live)
		identify_recorded(config, identity, where->mapped_at, file);
	else if (file->is_examined)
		identify_live(binaries, identity, where, file);
	return !file->is_other_format;
}
