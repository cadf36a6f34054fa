/* The bottom line: the keys that are of most use for what is on screen, as far as they fit. */
#pragma once

#include "ui/view.h"

void draw_function_bar(const struct view *front, enum view_id id, bool is_on_detour);
