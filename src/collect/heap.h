/* The blocks that each stack has allocated and not freed, by probes on the allocator. */
#pragma once

#include "collect/probes/probing.h"

/* Begins the event "heap", in place of any earlier probing of an allocator. */
MUST_CHECK struct error *heap_begin(struct collectors *all, const struct probe_request *request);
/* Gives NULL unless that has been done. */
struct probing *heap_probing(const struct collectors *all);
