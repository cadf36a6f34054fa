/* The Threads view: processes, their threads, each thread's comms, and what ran under each comm. */
#pragma once

#include "ui/view.h"

extern const struct view_type threads_view;
