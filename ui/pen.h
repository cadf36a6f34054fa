/* Draws along one line of the screen. All text passes through here: it is escaped, and where it
 * does not fit it ends in an ellipsis. */
#pragma once

#include "base/vector.h"
#include "ui/terminal.h"

#define MAX_RIVALS 16

struct pen {
	struct terminal *terminal;
	int y, x, end;
	bool is_selected; /* which overrides every style */
};

enum alignment {
	ALIGN_LEFT,   /* too wide a text loses its end */
	ALIGN_SYMBOL, /* these three are shortened as base/shorten.h says */
	ALIGN_MIDDLE,
	ALIGN_COMMAND,
	ALIGN_RIGHT,
};

static inline struct pen pen_at(struct terminal *terminal, int y)
{
	return (struct pen){ .terminal = terminal, .y = y, .end = COLS };
}

static inline int pen_room(const struct pen *pen)
{
	return MAX(pen->end - pen->x, 0);
}

/* The columns that @text takes once it is escaped. */
int pen_measure(const struct pen *pen, const char *text);

void pen_write(struct pen *pen, enum style style, const char *text);
PRINTF(3, 4) void pen_printf(struct pen *pen, enum style style, const char *format, ...);
/* For the terminal's own glyphs. */
void pen_glyph(struct pen *pen, enum style style, const char *glyph);
/*
 * What pen_cell() would draw, until the next use of any pen. A symbol is kept apart from @rivals,
 * which is NULL, or a list of at most MAX_RIVALS that ends with NULL.
 */
const char *pen_fit(const struct pen *pen, int width, enum alignment alignment, const char *text,
		    const char *const *rivals);
/* Exactly @width columns; a text that is wider is shortened. */
void pen_cell(struct pen *pen, enum style style, int width, enum alignment alignment,
	      const char *text);
/* Blanks up to column @x. */
void pen_fill(struct pen *pen, enum style style, int x);
/* One bar for a value from 0 to 1. */
void pen_bar(struct pen *pen, enum style style, double level);

/*
 * Breaks @text into lines of at most @width columns, at spaces where it can. They come out escaped.
 */
MUST_CHECK struct error *wrap_text(const struct terminal *terminal, const char *text, int width,
				   text_vector *lines);
