/* What R, l and Z do. Each depends on the view in front, and on which probes are in place. */
#pragma once

#include "ui/app.h"

/* Offers probes on the allocator of the selected process. */
MUST_CHECK struct error *offer_heap(struct app *app);
/* Goes from pages to blocks, for which it offers probes, and from there back. */
MUST_CHECK struct error *cycle_memory(struct app *app);
/* Offers probes on the selected function. In the view of calls, it removes them. */
MUST_CHECK struct error *time_calls(struct app *app);
MUST_CHECK struct error *toggle_slow_calls(struct app *app);
