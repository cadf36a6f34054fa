/* The Annotate view: one function's source lines and instructions, with their shares of it. */
#pragma once

#include "ui/view.h"

extern const struct view_type annotate_view;

/* Annotates the function of another view's line, which may be NULL. */
MUST_CHECK struct error *annotate_view_open(struct view *view, const struct line *line);
bool annotate_view_is_open(const struct view *view);
bool annotate_view_awaits_lines(const struct view *view);
void annotate_view_close(struct view *view);
