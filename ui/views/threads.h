/* The Threads view: processes, their threads, each thread's comms, and what ran under each comm. */
#pragma once

#include "ui/view.h"

extern const struct view_type threads_view;

/* If the selected line is of a process, sets @subject, which borrows its name from the line. */
bool threads_view_process(const struct view *view, struct zoom *subject);
