/* The pages that each stack first touched and that are still resident, and kills for lack of
 * memory. */
#pragma once

#include "collect/collector.h"

extern const struct collector_ops memory_collector;

/* Begins the event "memory", at any time. An error tells why it cannot be had. */
MUST_CHECK struct error *memory_begin(struct collectors *all);
/* Tells whether the OOM killer has ended a process of the target since the last call. */
bool memory_take_oom_kill(struct collectors *all);
