/* The Top view: a row for each combination of the sort keys, with its callers and callees. */
#pragma once

#include "ui/view.h"

extern const struct view_type top_view;
