/* Which build a live mapping is, when the kernel did not say. */
#include "base/clock.h"
#include "symbols/registry.h"

/* An mtime that no file has, for one whose mapped contents are gone. */
#define OVERWRITTEN 1

struct scanned_key {
	uint64_t device, inode;
};

struct scanned_file {
	struct scanned_key key;
	struct build_id id;
	uint64_t modified; /* 0 if it could not be reached */
};

/* ptop hears of a mapping up to a poll later. By then its inode may hold another program. */
static bool has_changed_since(const struct stat *status, uint64_t mapped_at)
{
	uint64_t now = clock_read(CLOCK_REALTIME);
	uint64_t mapped = now - saturating_sub(clock_now(), mapped_at);
	/* cp -p sets the mtime back, so the ctime is better; but deleting moves that one too. */
	uint64_t changed =
		timespec_nanoseconds(status->st_nlink ? status->st_ctim : status->st_mtim);

	return mapped_at && changed > mapped && changed <= now;
}

static void examine(const struct binaries *binaries, const struct binary_identity *identity,
		    const struct whereabouts *where, struct scanned_file *file)
{
	struct binary_request request;
	struct stat status;

	binaries_make_request(binaries, identity, where, &request);

	AUTO_CLOSE int fd = request_open(&request);

	if (fd < 0 || fstat(fd, &status))
		return;
	file->id = build_id_of_file(fd);
	file->modified = timespec_nanoseconds(status.st_mtim);
	if (fstat(fd, &status) || has_changed_since(&status, where->mapped_at))
		*file = (struct scanned_file){ .key = file->key, .modified = OVERWRITTEN };
}

void binaries_identify(struct binaries *binaries, struct binary_identity *identity,
		       const struct whereabouts *where)
{
	struct scanned_file alone = { .key = { pair_key(identity->major, identity->minor),
					       identity->inode } };
	struct scanned_file *file = &alone;
	uint32_t number;

	if (identity->build_id.size)
		return;
	if (binaries->is_scanning && identity->inode &&
	    !failed(table_intern(&binaries->scanned, &alone.key, &number)))
		file = table_at(&binaries->scanned, number);
	if (!file->modified)
		examine(binaries, identity, where, file);
	identity->build_id = file->id;
	if (!file->id.size && identity->kind == BINARY_FILE)
		identity->modified = file->modified;
}

void binaries_begin_scan(struct binaries *binaries)
{
	binaries_end_scan(binaries);
	binaries->scanned = TABLE_OF(struct scanned_file, struct scanned_key);
	binaries->is_scanning = true;
}

void binaries_end_scan(struct binaries *binaries)
{
	table_deinit(&binaries->scanned);
	binaries->is_scanning = false;
}
