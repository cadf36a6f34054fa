/* Rows of cells as an aligned table for people, or as TSV or JSON for programs. */
#pragma once

#include "base/text.h"
#include "base/vector.h"

enum sheet_format { SHEET_TEXT, SHEET_TSV, SHEET_JSON };

/* Of the JSON layout; it changes only if a reader would break. */
#define SHEET_JSON_VERSION 1

struct sheet_column {
	const char *name;
	bool is_number;
};

/* Set the format and zero the rest. Add all columns, then cells row by row, then finish. */
struct sheet {
	enum sheet_format format;
	VECTOR(struct sheet_column) columns;
	struct buffer cells; /* escaped, each with a terminator */
	size_t cell_count;
	/* Unless it is NULL, JSON has these untrusted texts under that name, beside the rows. */
	const text_vector *list;
	const char *list_name;
};

void sheet_deinit(struct sheet *sheet);
MUST_CHECK struct error *sheet_format_parse(const char *name, enum sheet_format *format);

/* A failed allocation is reported by sheet_finish(). */
void sheet_add_column(struct sheet *sheet, const char *name, bool is_number);
void sheet_add_text(struct sheet *sheet, const char *untrusted);
PRINTF(2, 3) void sheet_add_number(struct sheet *sheet, const char *format, ...);
/* From 0 to 100: "12.34%" for people, and with more digits for programs. */
void sheet_add_percent(struct sheet *sheet, double share);

MUST_CHECK struct error *sheet_finish(struct sheet *sheet, struct buffer *out);
