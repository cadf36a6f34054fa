#include "export/sheet.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

/* One long name must not push the later columns of every row off the screen. */
#define WIDEST_PADDING 60

void sheet_deinit(struct sheet *sheet)
{
	vector_free(&sheet->columns);
	buffer_deinit(&sheet->cells);
}

struct error *sheet_format_parse(const char *name, enum sheet_format *format)
{
	static const char *const names[] = {
		[SHEET_TEXT] = "text", [SHEET_TSV] = "tsv", [SHEET_JSON] = "json"
	};

	for (*format = 0; *format < ARRAY_SIZE(names); (*format)++)
		if (!strcasecmp(name, names[*format]))
			return NULL;
	return error_usage("'%s' is none of text, tsv and json", name);
}

void sheet_add_column(struct sheet *sheet, const char *name, bool is_number)
{
	sheet->cells.failed |=
		failed(vector_push(&sheet->columns, (struct sheet_column){ name, is_number }));
}

void sheet_add_text(struct sheet *sheet, const char *untrusted)
{
	static const enum text_style styles[] = {
		[SHEET_TEXT] = TEXT_PLAIN, [SHEET_TSV] = TEXT_TSV, [SHEET_JSON] = TEXT_JSON
	};

	text_escape(&sheet->cells, untrusted, styles[sheet->format]);
	buffer_u8(&sheet->cells, 0);
	sheet->cell_count++;
}

void sheet_add_number(struct sheet *sheet, const char *format, ...)
{
	char text[64];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	sheet_add_text(sheet, text);
}

void sheet_add_percent(struct sheet *sheet, double share)
{
	sheet_add_number(sheet, sheet->format == SHEET_TEXT ? "%.2f%%" : "%.4f", share);
}

static const char *next_cell(const char **cell)
{
	const char *text = *cell;

	*cell += strlen(text) + 1;
	return text;
}

static void put_aligned(const struct sheet *sheet, size_t column, size_t width, const char *text,
			struct buffer *out)
{
	size_t padding = saturating_sub(width, text_width(text));
	bool is_last = column + 1 == sheet->columns.count,
	     is_number = sheet->columns.items[column].is_number;

	buffer_fill(out, ' ', (column ? 2 : 1) + (is_number ? padding : 0));
	buffer_puts(out, text);
	if (!is_last) {
		buffer_fill(out, ' ', is_number ? 0 : padding);
		return;
	}
	while (!*text && out->size && ((const char *)out->data)[out->size - 1] == ' ')
		out->size--;
	buffer_u8(out, '\n');
}

static struct error *finish_text(const struct sheet *sheet, struct buffer *out)
{
	size_t columns = sheet->columns.count;
	AUTO_FREE size_t *widths = calloc(columns, sizeof(*widths));
	const char *cell = sheet->cells.data;

	TRY_ALLOC(widths);
	for (size_t i = 0; i < columns; i++)
		widths[i] = strlen(sheet->columns.items[i].name);
	for (size_t i = 0; i < sheet->cell_count; i++) {
		size_t width = text_width(next_cell(&cell));

		widths[i % columns] = CLAMP(width, widths[i % columns], WIDEST_PADDING);
	}
	buffer_u8(out, '#');
	for (size_t i = 0; i < columns; i++)
		put_aligned(sheet, i, widths[i], sheet->columns.items[i].name, out);
	cell = sheet->cells.data;
	for (size_t i = 0; i < sheet->cell_count; i++) {
		buffer_fill(out, ' ', i % columns == 0);
		put_aligned(sheet, i % columns, widths[i % columns], next_cell(&cell), out);
	}
	return NULL;
}

static void finish_tsv(const struct sheet *sheet, struct buffer *out)
{
	size_t columns = sheet->columns.count;
	const char *cell = sheet->cells.data;

	for (size_t i = 0; i < columns + sheet->cell_count; i++) {
		buffer_puts(out, i < columns ? sheet->columns.items[i].name : next_cell(&cell));
		buffer_u8(out, (i + 1) % columns ? '\t' : '\n');
	}
}

static void put_json_list(const char *name, const text_vector *list, struct buffer *out)
{
	buffer_printf(out, ", \"%s\": [", name);
	vector_for_each(text, list) {
		buffer_puts(out, text == list->items ? "\"" : ", \"");
		text_escape(out, *text, TEXT_JSON);
		buffer_u8(out, '"');
	}
	buffer_u8(out, ']');
}

static void finish_json(const struct sheet *sheet, struct buffer *out)
{
	size_t columns = sheet->columns.count;
	const char *cell = sheet->cells.data;

	buffer_printf(out, "{\"version\": %d, \"rows\": [", SHEET_JSON_VERSION);
	for (size_t i = 0; i < sheet->cell_count; i++) {
		const struct sheet_column *column = &sheet->columns.items[i % columns];

		buffer_puts(out, i % columns ? ", " : i ? "},\n  {" : "\n  {");
		buffer_printf(out, column->is_number ? "\"%s\": %s" : "\"%s\": \"%s\"",
			      column->name, next_cell(&cell));
	}
	buffer_puts(out, sheet->cell_count ? "}\n]" : "]");
	if (sheet->list)
		put_json_list(sheet->list_name, sheet->list, out);
	buffer_puts(out, "}\n");
}

struct error *sheet_finish(struct sheet *sheet, struct buffer *out)
{
	TRY(buffer_check(&sheet->cells));
	if (!sheet->columns.count)
		return NULL;
	if (sheet->format == SHEET_TEXT)
		TRY(finish_text(sheet, out));
	else if (sheet->format == SHEET_TSV)
		finish_tsv(sheet, out);
	else
		finish_json(sheet, out);
	return buffer_check(out);
}
