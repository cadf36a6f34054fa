/* What takes the Top view's place after x: its rows, ranked by how they grew since the baseline. */
#pragma once

#include "ui/view.h"

extern const struct view_type diff_view;
