#include "export/formats.h"

#ifdef HAVE_SQLITE

#include <errno.h>
#include <fcntl.h>

#include "base/text.h"
#include "export/db_export.h"
#include "export/sqlite_file.h"

/* Starting a statement costs as much as storing a row, so each stores many. */
#define BATCH_ROWS 32

struct batch {
	sqlite3_stmt *insert;
	int columns, bound; /* the latter counts values */
	int64_t last_id;
};

struct writer {
	struct sqlite_file file;
	const char *path; /* for errors */
	struct batch batches[DB_KINDS];
	struct buffer escaped;
};

static void writer_deinit(struct writer *writer)
{
	for (enum db_kind kind = 0; kind < DB_KINDS; kind++)
		sqlite3_finalize(writer->batches[kind].insert);
	sqlite_file_close(&writer->file);
	buffer_deinit(&writer->escaped);
}

static struct error *check(const struct writer *writer, int status)
{
	if (status == SQLITE_OK || status == SQLITE_DONE)
		return NULL;
	if (writer->file.failure)
		return error_system(writer->file.failure, "cannot write %s", writer->path);
	return error_new("cannot write %s: SQLite says: %s", writer->path, sqlite3_errstr(status));
}

static struct error *execute(struct writer *writer, const char *sql)
{
	return check(writer, sqlite3_exec(writer->file.database, sql, NULL, NULL, NULL));
}

static int bind_value(struct writer *writer, sqlite3_stmt *statement, int position,
		      const struct db_value *value)
{
	if (!value->text)
		return sqlite3_bind_int64(statement, position, value->number);
	writer->escaped.size = 0;
	text_escape(&writer->escaped, value->text, TEXT_PLAIN);

	const char *text = buffer_text(&writer->escaped);

	return writer->escaped.failed
		       ? SQLITE_NOMEM
		       : sqlite3_bind_text(statement, position, text, -1, SQLITE_TRANSIENT);
}

static struct error *prepare_batch(struct writer *writer, enum db_kind kind, int columns)
{
	struct batch *batch = &writer->batches[kind];
	AUTO_BUFFER struct buffer sql = {};

	buffer_printf(&sql, "INSERT OR IGNORE INTO %s ", db_table_of(kind)->name);
	db_put_columns(&sql, kind);
	buffer_puts(&sql, " VALUES ");
	for (int i = 0; i < BATCH_ROWS * columns; i++)
		buffer_puts(&sql, i % columns ? ",?" : i ? "),(?" : "(?");
	buffer_string(&sql, ")");
	TRY(buffer_check(&sql));
	batch->columns = columns;
	return check(writer,
		     sqlite3_prepare_v2(writer->file.database, sql.data, -1, &batch->insert, NULL));
}

static struct error *store_batch(struct writer *writer, struct batch *batch)
{
	int status = sqlite3_step(batch->insert);

	sqlite3_reset(batch->insert);
	batch->bound = 0;
	return check(writer, status);
}

static struct error *insert_row(void *context, const struct db_row *row)
{
	struct writer *writer = context;
	struct batch *batch = &writer->batches[row->kind];

	if (!batch->insert)
		TRY(prepare_batch(writer, row->kind, (int)row->count + 1));
	batch->last_id = (int64_t)row->id;

	int status = sqlite3_bind_int64(batch->insert, ++batch->bound, batch->last_id);

	for (size_t i = 0; !status && i < row->count; i++)
		status = bind_value(writer, batch->insert, ++batch->bound, &row->values[i]);
	TRY(check(writer, status));
	return batch->bound == BATCH_ROWS * batch->columns ? store_batch(writer, batch) : NULL;
}

/* The rows that the last batch lacks repeat the last id, which makes SQLite ignore them. */
static struct error *finish_batch(struct writer *writer, struct batch *batch)
{
	if (!batch->bound)
		return NULL;
	for (; batch->bound < BATCH_ROWS * batch->columns; batch->bound += batch->columns)
		TRY(check(writer,
			  sqlite3_bind_int64(batch->insert, batch->bound + 1, batch->last_id)));
	return store_batch(writer, batch);
}

static struct error *write_database(struct export_output *output, int fd, const char *path)
{
	AUTO(writer_deinit) struct writer writer = { .path = path };
	AUTO_BUFFER struct buffer schema = {};

	TRY(check(&writer, sqlite_file_open(&writer.file, fd)));
	TRY(execute(&writer, "PRAGMA page_size = 16384; BEGIN"));
	db_put_schema(&schema, DIALECT_SQLITE);
	TRY(buffer_check(&schema) ?: execute(&writer, buffer_text(&schema)));
	TRY(db_export(output, insert_row, &writer));
	for (enum db_kind kind = 0; kind < DB_KINDS; kind++)
		TRY(finish_batch(&writer, &writer.batches[kind]));
	return execute(&writer, "COMMIT");
}

/*
 * A database is not written from front to back, so other destinations get a copy of a finished one.
 */
static struct error *write_copy(struct export_output *output)
{
	struct path name = path_format("a temporary file in %s", temporary_directory());
	AUTO_CLOSE int fd = open_temporary();

	if (fd < 0)
		return error_system(errno, "cannot create %s", name.text);
	TRY(write_database(output, fd, name.text));
	return destination_copy(&output->destination, fd, name.text);
}

struct error *export_sqlite(struct export_output *output)
{
	if (!output->destination.is_seekable)
		return write_copy(output);
	return write_database(output, output->destination.fd, output->destination.name);
}

#else

struct error *export_sqlite(UNUSED struct export_output *output)
{
	return error_new("this ptop was built without SQLite; install libsqlite3-dev and rebuild");
}

#endif
