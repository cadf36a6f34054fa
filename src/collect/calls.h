/* Times each call of some functions, by probes on their entries and returns. */
#pragma once

#include "collect/probes/probing.h"

/* Begins the event "calls", in place of any earlier timing. */
MUST_CHECK struct error *calls_begin(struct collectors *all, const struct probe_request *request);
/* Gives NULL unless that has been done. */
struct probing *calls_probing(const struct collectors *all);
