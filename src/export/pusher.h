/* Cuts a live session into profiles for a store. */
#pragma once

#include "export/extractor.h"
#include "export/push_series.h"
#include "export/pyroscope.h"

#define DEFAULT_PUSH_INTERVAL (15 * SECOND)

/* Start with all zeroes after the first three. It owns the store. */
struct pusher {
	struct session *session;
	struct store *store;
	uint64_t interval;
	struct time_range range; /* that is being extracted, or was last */
	struct series_book series;
	struct extractor *extractor;
	struct extract extract;
	uint64_t began_at;
};

void pusher_deinit(struct pusher *pusher);
/* Does a bounded amount of work. */
MUST_CHECK struct error *pusher_advance(struct pusher *pusher, text_vector *notes);
/* When to call that again, unless the session or the workers have news sooner. */
uint64_t pusher_deadline(const struct pusher *pusher);
/* The slices before this, by the records' clock, may be evicted. */
uint64_t pusher_done_until(const struct pusher *pusher);
/* After the session has ended: sends the rest. */
MUST_CHECK struct error *pusher_finish(struct pusher *pusher, text_vector *notes);
