/*
 * Turns an extract into the rows of a relational database. A row comes after those that it refers
 * to, under the next id of its kind. Ids begin at 1, and 0 means unknown.
 */
#pragma once

#include "export/db_schema.h"
#include "export/export.h"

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

typedef struct error *db_row_writer(void *context, const struct db_row *row);

/* The extract must have kept its samples. */
MUST_CHECK struct error *db_export(struct export_output *output, db_row_writer *write_row,
				   void *context);
