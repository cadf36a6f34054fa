/* Which command lines a filter leaves in view. */
#pragma once

#include "query/query.h"

/* Whether the filter can leave out whole tasks. */
bool filter_chooses_tasks(const struct filter *filter);
/* Adds the address of each command line that has a sample in view, of any event. */
MUST_CHECK struct error *find_shown_cmdlines(struct session *session, struct time_range range,
					     const struct filter *filter, struct map *cmdlines);
