/* What takes the Top view's place after x: where changes since the baseline begin. */
#pragma once

#include "ui/view.h"

extern const struct view_type diff_view;
