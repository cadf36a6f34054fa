/* Keeps the users and command lines of a live target's processes up to date. */
#pragma once

#include "collect/collector.h"

extern const struct collector_ops cmdlines_collector;

/* Does for a thread that has been found through /proc what a sample of it would. */
MUST_CHECK struct error *cmdlines_update(struct collectors *all, struct thread *thread,
					 uint64_t time);
