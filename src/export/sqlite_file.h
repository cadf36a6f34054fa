/*
 * A new SQLite database in a file that is open already. SQLite's own way is to open a path, which
 * in a shared directory may by then lead somewhere else.
 */
#pragma once

#ifdef HAVE_SQLITE

#include <sqlite3.h>

#include "base/units.h"

struct sqlite_file {
	sqlite3_vfs vfs;
	struct label vfs_name;
	sqlite3 *database;
	int fd;
	int failure; /* the errno of a read or write */
};

/*
 * @fd must be empty, readable and seekable. There is no journal and no locking. Returns an SQLite
 * status. Needs sqlite_file_close() even when it fails, and must not be moved.
 */
int sqlite_file_open(struct sqlite_file *file, int fd);
/* Leaves the descriptor open. All zeroes is safe to close. */
void sqlite_file_close(struct sqlite_file *file);

#endif
