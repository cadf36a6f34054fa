/*
 * Tells whose the missing samples were. A ring is shared by events, by other tasks and by idling,
 * and the kernel counts only its losses as a whole. So they are divided as its recent samples were.
 */
#pragma once

#include "capture/capture.h"
#include "session/session.h"

struct sample_counts {
	double by_path[SAMPLE_PATHS];
};

/* All zeroes is a valid one that has seen nothing. */
struct loss_estimate {
	struct sample_counts seen;
	VECTOR(struct sample_counts)
	wanted; /* These are by event, as struct losses counts those. */
	uint64_t lost[SAMPLE_PATHS], overwritten[SAMPLE_PATHS], skipped, thinned;
	uint64_t since;
};

static inline MUST_CHECK struct error *loss_estimate_want(struct loss_estimate *estimate,
							  uint32_t event, enum sample_path path)
{
	TRY(vector_fill(&estimate->wanted, (size_t)event + 1));
	estimate->wanted.items[event].by_path[path]++;
	return NULL;
}

/* Takes in a poll that covers the time from @since, before its records. */
void loss_estimate_add_poll(struct loss_estimate *estimate, const struct capture_poll *poll,
			    uint64_t since);
/* Adds what has been missed since the last call to the session. */
MUST_CHECK struct error *loss_estimate_flush(struct loss_estimate *estimate,
					     struct session *session);
