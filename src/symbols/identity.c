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

/* cp -p sets the mtime back, so the ctime is better; but deleting and linking move that one too. */
static uint64_t time_written(const struct stat *status)
{
	return timespec_nanoseconds(status->st_nlink == 1 ? status->st_ctim : status->st_mtim);
}

static bool is_other_format(int fd)
{
	char magic[SELFMAG];

	return read_exactly(fd, magic, SELFMAG, 0) && memcmp(magic, ELFMAG, SELFMAG) != 0;
}

static void examine_live(const struct binaries *binaries, const struct binary_identity *identity,
			 const struct mapped_by *where, struct examined_file *file)
{
	struct binary_request request;
	struct stat status;

	binaries_make_request(binaries, identity, where, &request);

	AUTO_CLOSE int fd = request_open(&request);

	if (fd < 0)
		return;
	file->id = build_id_of_file(fd);
	file->is_other_format = !file->id.size && is_other_format(fd);
	/* Only now, so that a change while the id was read shows. */
	if (fstat(fd, &status))
		return;
	file->is_examined = true;
	file->stamp = change_stamp(&status);
	file->modified = timespec_nanoseconds(status.st_mtim);
	file->written = time_written(&status);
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

static bool is_still_running(const struct binaries *binaries,
			     const struct binary_identity *identity, const struct mapped_by *where,
			     const struct examined_file *file)
{
	struct binary_request request;
	struct stat status;

	binaries_make_request(binaries, identity, where, &request);

	AUTO_CLOSE int fd = request_open(&request);

	return fd >= 0 && !fstat(fd, &status) && change_stamp(&status) == file->stamp &&
	       is_running_program(&request, &status);
}

/* ptop hears of a mapping up to a poll later. By then its inode may hold another program. */
static void identify_live(const struct binaries *binaries, struct binary_identity *identity,
			  const struct mapped_by *where, const struct examined_file *file)
{
	uint64_t now = clock_read(CLOCK_REALTIME);
	uint64_t mapped = now - saturating_sub(clock_now(), where->mapped_at);
	bool is_overwritten = where->mapped_at && file->written > mapped && file->written <= now;

	/* If only the ctime is newer, the program may just have been renamed. */
	if (is_overwritten &&
	    (file->modified > mapped || !is_still_running(binaries, identity, where, file)))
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
