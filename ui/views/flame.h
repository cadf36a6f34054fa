/*
 * The Flame view. Callers are above what they call, and siblings stand in alphabetical order, so a
 * frame keeps its place from one refresh to the next. Each frame is a line, with a cell beside it.
 */
#pragma once

#include "ui/view.h"

extern const struct view_type flame_view;

/* The frame that it is zoomed to; see query/branch.h. */
const text_vector *flame_view_branch(const struct view *view);
