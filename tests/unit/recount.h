/* Checks what a query says of a story against a plain count of the samples that were told. */
#pragma once

#include "story.h"

/* Goes by the query's range and zooms. */
bool is_in_view(const struct query *query, const struct told_sample *sample);
uint32_t library_of(const struct profile *profile, const struct row *row);
/* The query's keys must include the dso. Totals are checked if the profile has them. */
void assert_recount(const struct story *story, const struct query *query,
		    const struct profile *profile);

/* Goes on for a slice, and evicts down to a megabyte. */
void tell_more(struct story *story);
/* Replaces the zooms of the synthetic session's filter. */
void zoom_at_random(struct story *story);
struct time_range random_window(struct story *story);
