/*
 * From saved samples to the spans of allocations and calls. An allocation is written when it is
 * made, and stays open until a later sample names it as freed.
 */
#pragma once

#include "session/session.h"

/* When the allocation or the call of such a sample was. An allocation is a single moment. */
struct time_range saved_span_times(const struct record *record);

MUST_CHECK struct error *add_saved_span(struct session *session, const struct record *record,
					bool is_wanted);

struct release {
	uint64_t id, time;
};

/* Takes the next one from the ITEM_RELEASES of a sample that has @time. */
struct release take_saved_release(struct cursor *item, uint64_t time);
/* Opens the allocation that a later release can name by @id. */
MUST_CHECK struct error *open_saved_allocation(struct session *session, const struct span *span,
					       uint64_t id);
/* Ends the allocation, if it has been read. */
MUST_CHECK struct error *release_saved_allocation(struct session *session, struct release release);
/* Whether a later sample could still free a block that has been read. */
bool awaits_saved_releases(const struct session *session);
/* Ends the allocations that are still open, as ones whose releases after @time will never come. */
MUST_CHECK struct error *lapse_saved_allocations(struct session *session, uint64_t time);
/* Ends the allocations that are still open, as ones that were not seen to be freed. */
MUST_CHECK struct error *finish_saved_allocations(struct session *session);
