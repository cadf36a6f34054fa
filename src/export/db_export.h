/*
 * Turns an extract into the rows of a relational database. A row comes after those that it refers
 * to, under the next id of its kind. Ids begin at 1, and 0 means unknown.
 */
#pragma once

#include "export/export.h"

/* The values of each kind of row, which follow its id. */
enum db_kind {
	DB_EVENT,	/* name */
	DB_MACHINE,	/* hostname, kernel release, path of the input */
	DB_THREAD,	/* machine, the process's main thread, pid, tid */
	DB_COMM,	/* name, thread, start time, whether from exec */
	DB_COMM_THREAD, /* the comm of an exec, a thread that ran under it */
	DB_OBJECT,	/* machine, short name, path, build-id */
	DB_SYMBOL,	/* object, start, end, binding, name */
	DB_CALL_PATH,	/* the caller's call path, symbol, address */
	/*
	 * event, machine, thread, comm of the exec, comm at the time, object, symbol, offset in it,
	 * address, time, CPU, period, call path
	 */
	DB_SAMPLE,
	DB_COUNTER, /* machine, name */
	DB_READING, /* counter, CPU, start time, end time, change, time enabled, time running */
	DB_KINDS,
};

struct db_value {
	int64_t number;
	const char *text; /* NULL for a number; not escaped */
};

struct db_row {
	enum db_kind kind;
	uint64_t id;
	const struct db_value *values;
	size_t count;
};

typedef struct error *db_sink(void *context, const struct db_row *row);

/* The extract must have kept its samples. */
MUST_CHECK struct error *db_export(struct export_job *job, db_sink *sink, void *context);
