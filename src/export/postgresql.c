/*
 * A script for psql. It loads its rows into temporary tables, and moves them from there under ids
 * whose upper bits are the number of the load, so that one database can take any number of scripts.
 */
#include <inttypes.h>

#include "base/text.h"
#include "export/db_export.h"
#include "export/formats.h"

#define OWN_ID_BITS 36

struct writer {
	const struct destination *destination;
	struct buffer out, escaped;
	struct buffer rows[DB_KINDS];
};

static void writer_deinit(struct writer *writer)
{
	buffer_deinit(&writer->out);
	buffer_deinit(&writer->escaped);
	for (enum db_kind kind = 0; kind < DB_KINDS; kind++)
		buffer_deinit(&writer->rows[kind]);
}

static struct error *copy_rows(struct writer *writer, enum db_kind kind)
{
	if (!writer->rows[kind].size)
		return buffer_check(&writer->rows[kind]);
	buffer_printf(&writer->out, "COPY new_%s ", db_table_of(kind)->name);
	db_put_columns(&writer->out, kind);
	buffer_puts(&writer->out, " FROM stdin;\n");
	buffer_puts(&writer->rows[kind], "\\.\n");
	return destination_flush(writer->destination, &writer->out)
		       ?: destination_flush(writer->destination, &writer->rows[kind]);
}

/* Once escaped, a text has no tab or newline, so only its backslashes could mean something. */
static void put_text(struct writer *writer, struct buffer *out, const char *text)
{
	writer->escaped.size = 0;
	text_escape(&writer->escaped, text, TEXT_PLAIN);
	for (const char *at = buffer_text(&writer->escaped); *at; at++)
		buffer_fill(out, *at, 1 + (*at == '\\'));
	out->failed |= writer->escaped.failed;
}

static struct error *add_row(void *context, const struct db_row *row)
{
	struct writer *writer = context;
	struct buffer *out = &writer->rows[row->kind];

	buffer_printf(out, "%" PRIu64, row->id);
	for (size_t i = 0; i < row->count; i++) {
		buffer_u8(out, '\t');
		if (row->values[i].text)
			put_text(writer, out, row->values[i].text);
		else
			buffer_printf(out, "%" PRId64, row->values[i].number);
	}
	buffer_u8(out, '\n');
	return out->size >= EXPORT_CHUNK_SIZE ? copy_rows(writer, row->kind) : NULL;
}

static void put_move(struct buffer *out, const struct db_table *table)
{
	buffer_printf(out, "INSERT INTO %s SELECT id + base", table->name);
	for (const struct db_column *column = table->columns; column->name; column++) {
		buffer_printf(out, ", %s", column->name);
		if (column->type == DB_REFERENCE)
			buffer_printf(out, " + CASE %s WHEN 0 THEN 0 ELSE base END", column->name);
	}
	buffer_printf(out, " FROM new_%s, this_load;\n", table->name);
}

struct error *export_postgresql(struct export_output *output)
{
	AUTO(writer_deinit) struct writer writer = { .destination = &output->destination };
	struct buffer *out = &writer.out;

	/* The lock lets two scripts that run at once take turns at making the schema. */
	buffer_puts(out, "\\set ON_ERROR_STOP on\n\\set QUIET on\nSET client_encoding = 'UTF8';\n"
			 "SET client_min_messages = warning;\nBEGIN;\n"
			 "DO 'BEGIN PERFORM pg_advisory_xact_lock(hashtext(''ptop'')); END';\n"
			 "CREATE SEQUENCE IF NOT EXISTS ptop_loads MINVALUE 0;\n");
	db_put_schema(out, DIALECT_POSTGRESQL);
	buffer_printf(out,
		      "CREATE TEMP TABLE this_load ON COMMIT DROP AS SELECT nextval('ptop_loads') "
		      "<< %d AS base;\n",
		      OWN_ID_BITS);
	for (enum db_kind kind = 0; kind < DB_KINDS; kind++)
		buffer_printf(
			out,
			"CREATE TEMP TABLE new_%s (LIKE %s INCLUDING DEFAULTS) ON COMMIT DROP;\n",
			db_table_of(kind)->name, db_table_of(kind)->name);
	TRY(db_export(output, add_row, &writer));
	for (enum db_kind kind = 0; kind < DB_KINDS; kind++)
		TRY(copy_rows(&writer, kind));
	for (enum db_kind kind = 0; kind < DB_KINDS; kind++)
		put_move(out, db_table_of(kind));
	buffer_puts(out, "COMMIT;\n");
	return destination_flush(&output->destination, out);
}
