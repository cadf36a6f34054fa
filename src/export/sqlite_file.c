#include "export/sqlite_file.h"

#ifdef HAVE_SQLITE

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define SECTOR_SIZE 4096

struct handle {
	sqlite3_file base;
	struct sqlite_file *file;
};

static int fd_of(sqlite3_file *handle)
{
	return ((struct handle *)handle)->file->fd;
}

static int fail(sqlite3_file *handle, int status)
{
	((struct handle *)handle)->file->failure = errno;
	return status;
}

static int read_at(sqlite3_file *handle, void *bytes, int size, sqlite3_int64 offset)
{
	ssize_t got = TEMP_FAILURE_RETRY(pread(fd_of(handle), bytes, size, offset));

	if (got < 0)
		return fail(handle, SQLITE_IOERR_READ);
	memset((char *)bytes + got, 0, size - got);
	return got == size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

static int write_at(sqlite3_file *handle, const void *bytes, int size, sqlite3_int64 offset)
{
	for (ssize_t done = 0, put; done < size; done += put) {
		put = TEMP_FAILURE_RETRY(pwrite(fd_of(handle), (const char *)bytes + done,
						size - done, offset + done));
		if (put <= 0)
			return fail(handle, SQLITE_IOERR_WRITE);
	}
	return SQLITE_OK;
}

static int truncate_to(sqlite3_file *handle, sqlite3_int64 size)
{
	return ftruncate(fd_of(handle), size) ? fail(handle, SQLITE_IOERR_TRUNCATE) : SQLITE_OK;
}

static int measure(sqlite3_file *handle, sqlite3_int64 *size)
{
	struct stat status;

	if (fstat(fd_of(handle), &status))
		return fail(handle, SQLITE_IOERR_FSTAT);
	*size = status.st_size;
	return SQLITE_OK;
}

/* For closing, and for the device's characteristics, of which 0 promises none. */
static int nothing(sqlite3_file *handle)
{
	(void)handle;
	return SQLITE_OK;
}

/* For locking and syncing: nobody else has the file, and its owner syncs it. */
static int nothing_at_level(sqlite3_file *handle, int level)
{
	(void)handle, (void)level;
	return SQLITE_OK;
}

static int is_locked(sqlite3_file *handle, int *locked)
{
	(void)handle;
	*locked = false;
	return SQLITE_OK;
}

static int control(sqlite3_file *handle, int operation, void *argument)
{
	(void)handle, (void)operation, (void)argument;
	return SQLITE_NOTFOUND;
}

static int sector_size(sqlite3_file *handle)
{
	(void)handle;
	return SECTOR_SIZE;
}

static const sqlite3_io_methods methods = {
	.iVersion = 1,
	.xClose = nothing,
	.xRead = read_at,
	.xWrite = write_at,
	.xTruncate = truncate_to,
	.xSync = nothing_at_level,
	.xFileSize = measure,
	.xLock = nothing_at_level,
	.xUnlock = nothing_at_level,
	.xCheckReservedLock = is_locked,
	.xFileControl = control,
	.xSectorSize = sector_size,
	.xDeviceCharacteristics = nothing,
};

static int open_handle(sqlite3_vfs *vfs, const char *name, sqlite3_file *handle, int flags,
		       int *granted)
{
	(void)name;
	handle->pMethods = NULL;
	if (!(flags & SQLITE_OPEN_MAIN_DB))
		return SQLITE_CANTOPEN;
	*(struct handle *)handle =
		(struct handle){ { &methods }, CONTAINER_OF(vfs, struct sqlite_file, vfs) };
	if (granted)
		*granted = flags;
	return SQLITE_OK;
}

static int delete_path(sqlite3_vfs *vfs, const char *name, int sync)
{
	(void)vfs, (void)name, (void)sync;
	return SQLITE_OK;
}

static int find_path(sqlite3_vfs *vfs, const char *name, int flags, int *exists)
{
	(void)vfs, (void)name, (void)flags;
	*exists = false;
	return SQLITE_OK;
}

static int resolve_path(sqlite3_vfs *vfs, const char *name, int size, char *resolved)
{
	(void)vfs;
	snprintf(resolved, size, "%s", name);
	return SQLITE_OK;
}

int sqlite_file_open(struct sqlite_file *file, int fd)
{
	const sqlite3_vfs *usual = sqlite3_vfs_find(NULL);

	if (!usual)
		return SQLITE_ERROR;
	*file = (struct sqlite_file){ .vfs = *usual,
				      .vfs_name = format_label("ptop-%d", fd),
				      .fd = fd };
	file->vfs.zName = file->vfs_name.text;
	file->vfs.szOsFile = sizeof(struct handle);
	file->vfs.xOpen = open_handle;
	file->vfs.xDelete = delete_path;
	file->vfs.xAccess = find_path;
	file->vfs.xFullPathname = resolve_path;
	return sqlite3_vfs_register(&file->vfs, false)
		       ?: sqlite3_open_v2("export", &file->database,
					  SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE |
						  SQLITE_OPEN_NOMUTEX,
					  file->vfs.zName)
		       ?: sqlite3_exec(file->database, "PRAGMA journal_mode = OFF", NULL, NULL, NULL);
}

void sqlite_file_close(struct sqlite_file *file)
{
	sqlite3_close(TAKE(file->database));
	if (TAKE(file->vfs.zName))
		sqlite3_vfs_unregister(&file->vfs);
}

#endif
