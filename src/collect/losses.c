#include "collect/losses.h"

#include <math.h>

#define FADING 4

void loss_estimate_deinit(struct loss_estimate *estimate)
{
	vector_for_each(mix, &estimate->mixes)
		vector_free(&mix->wanted);
	vector_free(&estimate->mixes);
	vector_free(&estimate->losses);
}

void ring_mix_fade(struct ring_mix *mix, uint64_t poll)
{
	mix->poll = poll;
	mix->seen /= FADING;
	vector_for_each(count, &mix->wanted)
		*count /= FADING;
}

struct error *loss_estimate_add_poll(struct loss_estimate *estimate,
				     const struct capture_poll *poll, uint64_t since)
{
	if (!estimate->since)
		estimate->since = since;
	estimate->polls++;
	estimate->skipped += poll->skipped;
	vector_for_each(loss, poll->losses)
		TRY(vector_push(&estimate->losses, *loss));
	return NULL;
}

struct error *loss_estimate_add_lost(struct loss_estimate *estimate, const struct captured *lost)
{
	return vector_push(&estimate->losses,
			   (struct ring_loss){ .ring = lost->ring, .lost = lost->record.lost });
}

static double wanted_in(const struct ring_mix *mix, uint32_t event)
{
	return event < mix->wanted.count ? mix->wanted.items[event] : 0;
}

/* Where nothing has been seen, it is all taken to be of the sampled events. */
static double share_of(double wanted, double seen, uint32_t event)
{
	return seen > 0 ? wanted / seen : !event;
}

static double share_in_ring(const struct loss_estimate *estimate, uint32_t ring, uint32_t event)
{
	struct ring_mix mix =
		ring < estimate->mixes.count ? estimate->mixes.items[ring] : (struct ring_mix){};

	return share_of(wanted_in(&mix, event), mix.seen, event);
}

/* A poll skips the same fraction of every ring, so the rings that it has read count as one. */
static double share_in_poll(const struct loss_estimate *estimate, uint32_t event)
{
	double wanted = 0, seen = 0;

	vector_for_each(mix, &estimate->mixes) {
		if (mix->poll != estimate->polls)
			continue;
		wanted += wanted_in(mix, event);
		seen += mix->seen;
	}
	return share_of(wanted, seen, event);
}

static struct losses losses_of(const struct loss_estimate *estimate, uint32_t event)
{
	struct losses losses = { .event = event, .thinned = event ? 0 : estimate->thinned };
	double lost = 0, overwritten = 0;

	vector_for_each(loss, &estimate->losses) {
		double share = share_in_ring(estimate, loss->ring, event);

		lost += share * (double)loss->lost;
		overwritten += share * (double)loss->overwritten;
	}
	losses.lost = llround(lost);
	losses.overwritten = llround(overwritten);
	if (estimate->skipped)
		losses.skipped =
			llround(share_in_poll(estimate, event) * (double)estimate->skipped);
	/* A file keeps only one count for a collector's own event. */
	return event ? (struct losses){ .event = event, .lost = losses_samples(&losses) } : losses;
}

struct error *loss_estimate_flush(struct loss_estimate *estimate, struct session *session)
{
	for (uint32_t event = 0; event < MAX(estimate->event_count, 1); event++) {
		struct losses losses = losses_of(estimate, event);

		TRY(session_add_losses(session, estimate->since, &losses));
	}
	estimate->losses.count = 0;
	estimate->skipped = estimate->thinned = estimate->since = 0;
	return NULL;
}
