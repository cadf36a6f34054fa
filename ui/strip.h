/* The strip: the whole history in one line, with the window marked on it. */
#pragma once

#include "ui/canvas.h"
#include "ui/scope.h"

void draw_strip(struct canvas *canvas, const struct scope *scope, const struct answer *answer);
/* A click on column @from brings the window there, and a drag to another gives it new edges. */
void strip_select(struct scope *scope, const struct timeline *timeline, int from, int to);
