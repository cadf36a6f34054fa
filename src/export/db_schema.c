/* The names of tables, columns and views are those of perf's export, so its queries run here. */
#include "export/db_schema.h"

/* clang-format off */
#define NUMBER(name) { #name, DB_NUMBER, NULL, false }
#define ID(name) { #name, DB_REFERENCE, NULL, false }
#define TEXT(name) { #name, DB_TEXT, NULL, false }
#define LATER_TEXT(name) { #name, DB_TEXT, NULL, true }
#define EMPTY(name) { #name, DB_NUMBER, "0", false }

static const struct db_table tables[DB_KINDS] = {
	[DB_EVENT] = { "selected_events", "'unknown'", { TEXT(name) } },
	[DB_MACHINE] = { "machines", "0, 'unknown', '', '', ''", {
		{ "pid", DB_NUMBER, "-1", false }, { "root_dir", DB_TEXT, "''", false }, TEXT(hostname),
		TEXT(kernel), TEXT(file) } },
	[DB_THREAD] = { "threads", "0, 0, -1, -1", {
		ID(machine_id), ID(process_id), NUMBER(pid), NUMBER(tid) } },
	[DB_COMM] = { "comms", "'unknown', 0, 0, 0", {
		TEXT(comm), ID(c_thread_id), NUMBER(c_time), NUMBER(exec_flag) } },
	[DB_COMM_THREAD] = { "comm_threads", NULL, { ID(comm_id), ID(thread_id) } },
	[DB_OBJECT] = { "dsos", "0, 'unknown', 'unknown', ''", {
		ID(machine_id), TEXT(short_name), TEXT(long_name), TEXT(build_id) } },
	[DB_SYMBOL] = { "symbols", "0, 0, 0, 0, 'unknown'", {
		ID(dso_id), NUMBER(sym_start), NUMBER(sym_end), NUMBER(binding), TEXT(name) } },
	[DB_BRANCH_TYPE] = { "branch_types", "'no branch'", { TEXT(name) } },
	[DB_CALL_PATH] = { "call_paths", "0, 0, 0", { ID(parent_id), ID(symbol_id), NUMBER(ip) } },
	[DB_CONTEXT] = { "contexts", "0, '', '', '', '', '', '', '', '', ''", {
		NUMBER(parent_pid), TEXT(user_name), TEXT(cmdline), TEXT(cgroup), TEXT(container),
		TEXT(state), TEXT(wait), TEXT(waker), LATER_TEXT(resource), LATER_TEXT(chain) } },
	[DB_SAMPLE] = { "samples", "0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0", {
		ID(evsel_id), ID(machine_id), ID(thread_id), ID(comm_id), ID(dso_id), ID(symbol_id),
		NUMBER(sym_offset), NUMBER(ip), NUMBER(time), NUMBER(cpu), EMPTY(to_dso_id),
		EMPTY(to_symbol_id), EMPTY(to_sym_offset), EMPTY(to_ip), NUMBER(period),
		EMPTY(weight), EMPTY(transaction_), EMPTY(data_src), EMPTY(branch_type),
		EMPTY(in_tx), ID(call_path_id), EMPTY(insn_count), EMPTY(cyc_count), EMPTY(flags),
		ID(thread_comm_id), ID(context_id) } },
	[DB_COUNTER] = { "counters", NULL, { ID(machine_id), TEXT(name) } },
	[DB_READING] = { "counter_readings", NULL, {
		ID(counter_id), NUMBER(cpu), NUMBER(start_time), NUMBER(end_time), NUMBER(value),
		NUMBER(time_enabled), NUMBER(time_running) } },
};
/* clang-format on */

#define HEX "HEX("

/* Every id has its row, so the joins drop nothing; as LEFT JOINs, the unused ones are skipped. */
static const char *const views[] = {
	"machines_view AS SELECT id, pid, root_dir, "
	"CASE id WHEN 0 THEN 'unknown' ELSE 'host' END AS host_or_guest, hostname, kernel, file "
	"FROM machines",

	"dsos_view AS SELECT d.id AS id, machine_id, host_or_guest, short_name, long_name, "
	"build_id "
	"FROM dsos d LEFT JOIN machines_view m ON m.id = machine_id",

	"symbols_view AS SELECT s.id AS id, name, short_name AS dso, dso_id, sym_start, sym_end, "
	"CASE binding WHEN 0 THEN 'local' WHEN 1 THEN 'global' ELSE 'weak' END AS binding "
	"FROM symbols s LEFT JOIN dsos d ON d.id = dso_id",

	"threads_view AS SELECT t.id AS id, machine_id, host_or_guest, process_id, t.pid AS pid, "
	"tid "
	"FROM threads t LEFT JOIN machines_view m ON m.id = machine_id",

	"comm_threads_view AS SELECT comm_id, comm AS command, thread_id, pid, tid "
	"FROM comm_threads LEFT JOIN comms c ON c.id = comm_id "
	"LEFT JOIN threads t ON t.id = thread_id",

	"call_paths_view AS SELECT c.id AS id, HEX(c.ip) AS ip, "
	"s.id AS symbol_id, s.name AS symbol, s.dso_id AS dso_id, d.short_name AS dso_short_name, "
	"c.parent_id AS parent_id, HEX(p.ip) AS parent_ip, ps.id AS parent_symbol_id, "
	"ps.name AS parent_symbol, ps.dso_id AS parent_dso_id, "
	"pd.short_name AS parent_dso_short_name "
	"FROM call_paths c LEFT JOIN call_paths p ON p.id = c.parent_id "
	"LEFT JOIN symbols s ON s.id = c.symbol_id LEFT JOIN dsos d ON d.id = s.dso_id "
	"LEFT JOIN symbols ps ON ps.id = p.symbol_id LEFT JOIN dsos pd ON pd.id = ps.dso_id",

	"samples_view AS SELECT s.id AS id, time, cpu, pid, tid, c.comm AS command, "
	"e.name AS event, HEX(ip) AS ip_hex, f.name AS symbol, sym_offset, "
	"short_name AS dso_short_name, '0' AS to_ip_hex, 'unknown' AS to_symbol, to_sym_offset, "
	"'unknown' AS to_dso_short_name, 'no branch' AS branch_type_name, in_tx, insn_count, "
	"cyc_count, 0.0 AS IPC, flags, tc.comm AS thread_comm, period, "
	"s.machine_id AS machine_id, call_path_id, context_id "
	"FROM samples s LEFT JOIN threads t ON t.id = thread_id "
	"LEFT JOIN comms c ON c.id = comm_id LEFT JOIN comms tc ON tc.id = thread_comm_id "
	"LEFT JOIN selected_events e ON e.id = evsel_id LEFT JOIN symbols f ON f.id = symbol_id "
	"LEFT JOIN dsos d ON d.id = s.dso_id",

	"cmdlines_view AS SELECT s.machine_id AS machine_id, pid, parent_pid, user_name, "
	"container, "
	"cmdline, min(time) AS first_time, max(time) AS last_time, count(*) AS samples "
	"FROM samples s JOIN threads t ON t.id = thread_id JOIN contexts x ON x.id = context_id "
	"WHERE s.id > 0 "
	"GROUP BY s.machine_id, process_id, pid, parent_pid, user_name, container, cmdline",

	"counter_readings_view AS SELECT r.id AS id, machine_id, name AS counter, cpu, "
	"start_time, end_time, value, time_enabled, time_running "
	"FROM counter_readings r LEFT JOIN counters c ON c.id = counter_id",
};

static const struct dialect {
	const char *integer, *if_new, *unless_there, *create_view, *hex;
} dialects[] = {
	[DIALECT_SQLITE] = { "INTEGER", "", "", "CREATE VIEW ", "printf('%x', " },
	[DIALECT_POSTGRESQL] = { "BIGINT", "IF NOT EXISTS ", " ON CONFLICT DO NOTHING",
				 "CREATE OR REPLACE VIEW ", "to_hex(" },
};

const struct db_table *db_table_of(enum db_kind kind)
{
	return &tables[kind];
}

static void put_table(struct buffer *out, const struct db_table *table,
		      const struct dialect *dialect)
{
	buffer_printf(out, "CREATE TABLE %s%s (id %s PRIMARY KEY", dialect->if_new, table->name,
		      dialect->integer);
	for (const struct db_column *column = table->columns; column->name; column++) {
		buffer_printf(out, ", %s %s", column->name,
			      column->type == DB_TEXT ? "TEXT" : dialect->integer);
		if (column->fixed)
			buffer_printf(out, " DEFAULT %s", column->fixed);
	}
	buffer_puts(out, ");\n");
	/* Only PostgreSQL is ever given a database that an earlier release has made. */
	for (const struct db_column *column = table->columns; column->name; column++)
		if (column->is_later && *dialect->if_new)
			buffer_printf(
				out,
				"ALTER TABLE %s ADD COLUMN IF NOT EXISTS %s TEXT DEFAULT '';\n",
				table->name, column->name);
	if (table->unknown)
		buffer_printf(out, "INSERT INTO %s VALUES (0, %s)%s;\n", table->name,
			      table->unknown, dialect->unless_there);
}

static void put_view(struct buffer *out, const char *view, const struct dialect *dialect)
{
	buffer_puts(out, dialect->create_view);
	for (const char *hex; (hex = strstr(view, HEX)); view = hex + strlen(HEX)) {
		buffer_add(out, view, hex - view);
		buffer_puts(out, dialect->hex);
	}
	buffer_printf(out, "%s;\n", view);
}

void db_put_schema(struct buffer *out, enum db_dialect dialect)
{
	for (enum db_kind kind = 0; kind < DB_KINDS; kind++)
		put_table(out, &tables[kind], &dialects[dialect]);
	for (size_t i = 0; i < ARRAY_SIZE(views); i++)
		put_view(out, views[i], &dialects[dialect]);
}

void db_put_columns(struct buffer *out, enum db_kind kind)
{
	buffer_puts(out, "(id");
	for (const struct db_column *column = tables[kind].columns; column->name; column++)
		if (!column->fixed)
			buffer_printf(out, ", %s", column->name);
	buffer_puts(out, ")");
}
