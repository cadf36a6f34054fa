/* The strip: the whole history in one line, with the window marked on it. */
#pragma once

#include "ui/canvas.h"
#include "ui/message.h"
#include "ui/scope.h"

void draw_strip(struct canvas *canvas, const struct scope *scope, const struct profile *profile,
		const struct timeline *timeline);
/* Turns the strip to CPU time, waits or resident memory, whichever comes next. */
void strip_cycle(struct scope *scope, struct message *message);
/* Brings the timeline of that up to date. */
MUST_CHECK struct error *strip_count(struct timeline *timeline, const struct scope *scope,
				     bool has_changed);
/* A click on column @from brings the window there, and a drag to another gives it new edges. */
void strip_select(struct scope *scope, const struct timeline *timeline, int from, int to);
