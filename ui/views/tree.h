/* The Tree view: all calls, from the threads' roots down or from the hot functions up. */
#pragma once

#include "ui/view.h"

extern const struct view_type tree_view;
