/* The names of tables, columns and views are those of perf's export, so its queries run here. */
#include "export/formats.h"

#ifdef HAVE_SQLITE

#include <errno.h>
#include <fcntl.h>

#include "base/text.h"
#include "export/db_export.h"
#include "export/sqlite_file.h"

#define ID "(id INTEGER PRIMARY KEY, "
/* A column of perf's for which ptop has no data. */
#define EMPTY " INTEGER DEFAULT 0, "

static const char tables[] =
	"CREATE TABLE selected_events " ID "name TEXT);"
	"CREATE TABLE machines " ID "pid INTEGER DEFAULT -1, root_dir TEXT DEFAULT '', "
	"hostname TEXT, kernel TEXT, file TEXT);"
	"CREATE TABLE threads " ID
	"machine_id INTEGER, process_id INTEGER, pid INTEGER, tid INTEGER);"
	"CREATE TABLE comms " ID
	"comm TEXT, c_thread_id INTEGER, c_time INTEGER, exec_flag INTEGER);"
	"CREATE TABLE comm_threads " ID "comm_id INTEGER, thread_id INTEGER);"
	"CREATE TABLE dsos " ID
	"machine_id INTEGER, short_name TEXT, long_name TEXT, build_id TEXT);"
	"CREATE TABLE symbols " ID
	"dso_id INTEGER, sym_start INTEGER, sym_end INTEGER, binding INTEGER, name TEXT);"
	"CREATE TABLE branch_types " ID "name TEXT);"
	"CREATE TABLE call_paths " ID "parent_id INTEGER, symbol_id INTEGER, ip INTEGER);"
	"CREATE TABLE samples " ID
	"evsel_id INTEGER, machine_id INTEGER, thread_id INTEGER, comm_id INTEGER, dso_id INTEGER, "
	"symbol_id INTEGER, sym_offset INTEGER, ip INTEGER, time INTEGER, cpu INTEGER, "
	"to_dso_id" EMPTY "to_symbol_id" EMPTY "to_sym_offset" EMPTY "to_ip" EMPTY
	"period INTEGER, weight" EMPTY "transaction_" EMPTY "data_src" EMPTY "branch_type" EMPTY
	"in_tx" EMPTY "call_path_id INTEGER, insn_count" EMPTY "cyc_count" EMPTY "flags" EMPTY
	"thread_comm_id INTEGER);"
	"CREATE TABLE counters " ID "machine_id INTEGER, name TEXT);"
	"CREATE TABLE counter_readings " ID "counter_id INTEGER, cpu INTEGER, start_time INTEGER, "
	"end_time INTEGER, value INTEGER, time_enabled INTEGER, time_running INTEGER);";

static const char unknown_rows[] =
	"INSERT INTO selected_events VALUES (0, 'unknown');"
	"INSERT INTO machines VALUES (0, 0, 'unknown', '', '', '');"
	"INSERT INTO threads VALUES (0, 0, 0, -1, -1);"
	"INSERT INTO comms VALUES (0, 'unknown', 0, 0, 0);"
	"INSERT INTO dsos VALUES (0, 0, 'unknown', 'unknown', '');"
	"INSERT INTO symbols VALUES (0, 0, 0, 0, 0, 'unknown');"
	"INSERT INTO branch_types VALUES (0, 'no branch');"
	"INSERT INTO call_paths VALUES (0, 0, 0, 0);"
	"INSERT INTO samples VALUES (0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0);";

/* Every id has its row, so the joins drop nothing; as LEFT JOINs, SQLite skips the unused ones. */
static const char views[] =
	"CREATE VIEW machines_view AS SELECT id, pid, root_dir, "
	"CASE id WHEN 0 THEN 'unknown' ELSE 'host' END AS host_or_guest, hostname, kernel, file "
	"FROM machines;"

	"CREATE VIEW dsos_view AS "
	"SELECT d.id AS id, machine_id, host_or_guest, short_name, long_name, build_id "
	"FROM dsos d LEFT JOIN machines_view m ON m.id = machine_id;"

	"CREATE VIEW symbols_view AS "
	"SELECT s.id AS id, name, short_name AS dso, dso_id, sym_start, sym_end, "
	"CASE binding WHEN 0 THEN 'local' WHEN 1 THEN 'global' ELSE 'weak' END AS binding "
	"FROM symbols s LEFT JOIN dsos d ON d.id = dso_id;"

	"CREATE VIEW threads_view AS "
	"SELECT t.id AS id, machine_id, host_or_guest, process_id, t.pid AS pid, tid "
	"FROM threads t LEFT JOIN machines_view m ON m.id = machine_id;"

	"CREATE VIEW comm_threads_view AS SELECT comm_id, comm AS command, thread_id, pid, tid "
	"FROM comm_threads LEFT JOIN comms c ON c.id = comm_id "
	"LEFT JOIN threads t ON t.id = thread_id;"

	"CREATE VIEW call_paths_view AS SELECT c.id AS id, printf('%x', c.ip) AS ip, "
	"s.id AS symbol_id, s.name AS symbol, s.dso_id AS dso_id, d.short_name AS dso_short_name, "
	"c.parent_id AS parent_id, printf('%x', p.ip) AS parent_ip, ps.id AS parent_symbol_id, "
	"ps.name AS parent_symbol, ps.dso_id AS parent_dso_id, "
	"pd.short_name AS parent_dso_short_name "
	"FROM call_paths c LEFT JOIN call_paths p ON p.id = c.parent_id "
	"LEFT JOIN symbols s ON s.id = c.symbol_id LEFT JOIN dsos d ON d.id = s.dso_id "
	"LEFT JOIN symbols ps ON ps.id = p.symbol_id LEFT JOIN dsos pd ON pd.id = ps.dso_id;"

	"CREATE VIEW samples_view AS SELECT s.id AS id, time, cpu, pid, tid, c.comm AS command, "
	"e.name AS event, printf('%x', ip) AS ip_hex, f.name AS symbol, sym_offset, "
	"short_name AS dso_short_name, '0' AS to_ip_hex, 'unknown' AS to_symbol, to_sym_offset, "
	"'unknown' AS to_dso_short_name, 'no branch' AS branch_type_name, in_tx, insn_count, "
	"cyc_count, 0.0 AS IPC, flags, tc.comm AS thread_comm, period, "
	"s.machine_id AS machine_id, call_path_id "
	"FROM samples s LEFT JOIN threads t ON t.id = thread_id "
	"LEFT JOIN comms c ON c.id = comm_id LEFT JOIN comms tc ON tc.id = thread_comm_id "
	"LEFT JOIN selected_events e ON e.id = evsel_id LEFT JOIN symbols f ON f.id = symbol_id "
	"LEFT JOIN dsos d ON d.id = s.dso_id;"

	"CREATE VIEW counter_readings_view AS SELECT r.id AS id, machine_id, name AS counter, cpu, "
	"start_time, end_time, value, time_enabled, time_running "
	"FROM counter_readings r LEFT JOIN counters c ON c.id = counter_id;";

/* The columns are in the order of a db_row's values. */
static const char *const targets[DB_KINDS] = {
	[DB_EVENT] = "selected_events",
	[DB_MACHINE] = "machines (id, hostname, kernel, file)",
	[DB_THREAD] = "threads",
	[DB_COMM] = "comms",
	[DB_COMM_THREAD] = "comm_threads",
	[DB_OBJECT] = "dsos",
	[DB_SYMBOL] = "symbols",
	[DB_CALL_PATH] = "call_paths",
	[DB_SAMPLE] = ("samples (id, evsel_id, machine_id, thread_id, comm_id, thread_comm_id, "
		       "dso_id, symbol_id, sym_offset, ip, time, cpu, period, call_path_id)"),
	[DB_COUNTER] = "counters",
	[DB_READING] = "counter_readings",
};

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

	buffer_printf(&sql, "INSERT OR IGNORE INTO %s VALUES ", targets[kind]);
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

static struct error *write_database(struct export_job *job, int fd, const char *path)
{
	AUTO(writer_deinit) struct writer writer = { .path = path };

	TRY(check(&writer, sqlite_file_open(&writer.file, fd)));
	TRY(execute(&writer, "PRAGMA page_size = 16384; BEGIN"));
	TRY(execute(&writer, tables));
	TRY(execute(&writer, unknown_rows));
	TRY(execute(&writer, views));
	TRY(db_export(job, insert_row, &writer));
	for (enum db_kind kind = 0; kind < DB_KINDS; kind++)
		TRY(finish_batch(&writer, &writer.batches[kind]));
	return execute(&writer, "COMMIT");
}

/* A database is not written from front to back, so other sinks get a copy of a finished one. */
static struct error *write_copy(struct export_job *job)
{
	struct path name = path_format("a temporary file in %s", temporary_directory());
	AUTO_CLOSE int fd = open_temporary();

	if (fd < 0)
		return error_system(errno, "cannot create %s", name.text);
	TRY(write_database(job, fd, name.text));
	return sink_copy(&job->sink, fd, name.text);
}

struct error *export_sqlite(struct export_job *job)
{
	if (!job->sink.is_seekable)
		return write_copy(job);
	return write_database(job, job->sink.fd, job->sink.name);
}

#else

struct error *export_sqlite(struct export_job *job)
{
	(void)export;
	return error_new("this ptop was built without SQLite; install libsqlite3-dev and rebuild");
}

#endif
