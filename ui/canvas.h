/* The screen that is being drawn: where its parts go, and what a click on each asks for. */
#pragma once

#include "ui/actions.h"
#include "ui/pen.h"

enum { Y_HEADER, Y_STRIP, Y_STRIP_LABELS, Y_TABS, Y_HEADING, Y_BODY };

struct hotspot {
	int y, from, to;
	struct request request;
};

struct canvas {
	struct terminal terminal;
	int message_height; /* in lines, above the function bar */
	VECTOR(struct hotspot) hotspots;
};

static inline struct pen canvas_pen(struct canvas *canvas, int y)
{
	return pen_at(&canvas->terminal, y);
}

/* The lines that the view has, from Y_BODY down. */
static inline size_t canvas_body_height(const struct canvas *canvas)
{
	return MAX(LINES - Y_BODY - 1 - canvas->message_height, 1);
}

/* Makes the columns from @from to the pen clickable. Short of memory, a click does nothing. */
static inline void canvas_add_hotspot(struct canvas *canvas, const struct pen *pen, int from,
				      enum action action, size_t number)
{
	error_free(vector_push(&canvas->hotspots,
			       (struct hotspot){ pen->y, from, pen->x, { action, number } }));
}

/* What was drawn last is on top. */
static inline struct request canvas_request_at(const struct canvas *canvas, int x, int y)
{
	for (size_t i = canvas->hotspots.count; i--;) {
		const struct hotspot *spot = &canvas->hotspots.items[i];

		if (spot->y == y && x >= spot->from && x < spot->to)
			return spot->request;
	}
	return (struct request){};
}
