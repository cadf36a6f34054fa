/* The Counters view: each counter's total and rate in the window, and its split by CPU. */
#pragma once

#include "ui/view.h"

extern const struct view_type counters_view;
