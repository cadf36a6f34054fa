/* The tables and views of the database export, for each kind of database. */
#pragma once

#include "base/buffer.h"

/* Each kind of row has a table. A row's values are those of the columns that ptop fills, in order.
 */
enum db_kind {
	DB_EVENT,
	DB_MACHINE,
	DB_THREAD,
	DB_COMM,
	DB_COMM_THREAD, /* the comm of an exec, and a thread that ran under it */
	DB_OBJECT,
	DB_SYMBOL,
	DB_BRANCH_TYPE,
	DB_CALL_PATH,
	DB_CONTEXT,
	DB_SAMPLE,
	DB_COUNTER,
	DB_READING,
	DB_KINDS,
};

enum db_type { DB_NUMBER, DB_REFERENCE, DB_TEXT };
enum db_dialect { DIALECT_SQLITE, DIALECT_POSTGRESQL };

#define MAX_DB_COLUMNS 28

struct db_column {
	const char *name; /* NULL after the last */
	enum db_type type;
	const char *fixed; /* of a column of perf's for which ptop has no data; else NULL */
	bool is_later;	   /* A database that an earlier release has made lacks it. */
};

struct db_table {
	const char *name;
	const char *unknown;			  /* the row with id 0, after its id; or NULL */
	struct db_column columns[MAX_DB_COLUMNS]; /* after the id */
};

const struct db_table *db_table_of(enum db_kind kind);
/* Appends the statements that make the schema. For PostgreSQL, they can be run again. */
void db_put_schema(struct buffer *out, enum db_dialect dialect);
/* Appends "(id, a, b)" with the columns that ptop fills. */
void db_put_columns(struct buffer *out, enum db_kind kind);
