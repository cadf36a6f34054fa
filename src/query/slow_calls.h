/*
 * Which samples and waits lie inside the timed calls that took longer than some time, or inside the
 * others. A call's thread is inside it from its entry to its return, so recursion counts once.
 *
 * A goroutine or a fiber can give its thread away. So a sample of any thread is inside such a call
 * if it has the function on its stack meanwhile, unless a faster call had that thread.
 */
#pragma once

#include "history/selection.h"
#include "query/query.h"

struct slow_calls;

/* Gathers the calls that reach into @range, as @filter divides them. */
MUST_CHECK struct error *slow_calls_new(struct history *history, struct time_range range,
					const struct filter *filter, struct slow_calls **calls);
/* Accepts NULL. */
void slow_calls_free(struct slow_calls *calls);

/* Visits the parts of @entry that are inside. It sets @lacks_names if it had to do without some. */
MUST_CHECK struct error *slow_calls_visit(struct slow_calls *calls, const struct entry *entry,
					  entry_visitor *visit, void *context, bool *lacks_names);
