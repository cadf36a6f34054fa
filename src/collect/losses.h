/*
 * Tells whose the missing samples were. A ring is shared by events, by other tasks and by idling,
 * and the kernel counts only its losses as a whole. So they are divided as its recent samples were.
 */
#pragma once

#include "capture/capture.h"
#include "session/session.h"

/* The recent samples of one ring. Each poll that brings some lets the earlier ones count less. */
struct ring_mix {
	uint64_t poll; /* This is the number of the last such poll. */
	double seen;
	VECTOR(double) wanted; /* These are by event, as struct losses counts those. */
};

/* All zeroes is a valid one that has seen nothing. */
struct loss_estimate {
	VECTOR(struct ring_mix) mixes; /* These are by the number of the ring. */
	size_t event_count;
	uint64_t polls;

	/* This is what has been missed since the time @since. */
	ring_losses losses;
	uint64_t skipped, thinned, since;
};

void loss_estimate_deinit(struct loss_estimate *estimate);

/* Takes in a poll that covers the time from @since, before its records. */
MUST_CHECK struct error *loss_estimate_add_poll(struct loss_estimate *estimate,
						const struct capture_poll *poll, uint64_t since);
/* Takes in one of the kernel's LOST records. */
MUST_CHECK struct error *loss_estimate_add_lost(struct loss_estimate *estimate,
						const struct captured *lost);

void ring_mix_fade(struct ring_mix *mix, uint64_t poll);

/* Counts a sample of @ring, whoever's it is. */
static inline MUST_CHECK struct error *loss_estimate_see(struct loss_estimate *estimate,
							 uint32_t ring)
{
	if (ring >= estimate->mixes.count)
		TRY(vector_fill(&estimate->mixes, (size_t)ring + 1));

	struct ring_mix *mix = &estimate->mixes.items[ring];

	if (mix->poll != estimate->polls)
		ring_mix_fade(mix, estimate->polls);
	mix->seen++;
	return NULL;
}

/* Notes that the sample that was seen last, in @ring, is kept as one of @event. */
static inline MUST_CHECK struct error *loss_estimate_want(struct loss_estimate *estimate,
							  uint32_t ring, uint32_t event)
{
	struct ring_mix *mix = &estimate->mixes.items[ring];

	if (event >= mix->wanted.count) {
		TRY(vector_fill(&mix->wanted, (size_t)event + 1));
		estimate->event_count = MAX(estimate->event_count, mix->wanted.count);
	}
	mix->wanted.items[event]++;
	return NULL;
}

/* Adds what has been missed since the last call to the session. */
MUST_CHECK struct error *loss_estimate_flush(struct loss_estimate *estimate,
					     struct session *session);
