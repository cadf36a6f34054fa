/* The last line: as many of the keys that matter as there is room for. */
#pragma once

#include "ui/canvas.h"
#include "ui/scope.h"

void draw_function_bar(struct canvas *canvas, const struct scope *scope, enum view_id view);
