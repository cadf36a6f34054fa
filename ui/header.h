/* The first line, and the line of tabs with the breadcrumb. */
#pragma once

#include "ui/view.h"

void draw_header(struct canvas *canvas, const struct scope *scope, const struct profile *profile);
/* @views has a view for each tab, and @front stands in the place of the @current one. */
void draw_tabs(struct view *const *views, enum view_id current, const struct view *front);
