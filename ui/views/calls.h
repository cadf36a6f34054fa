/* Each timed function with its percentiles, its histogram and its slowest calls. */
#pragma once

#include "query/call_times.h"
#include "ui/view.h"

extern const struct view_type calls_view;

/* Gives the call that is selected, or NULL. */
const struct timed_call *calls_view_call(const struct view *view);
/* The calls that the selected line makes the slow ones took longer than this; or it gives 0. */
uint64_t calls_view_threshold(const struct view *view);
