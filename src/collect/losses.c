#include "collect/losses.h"

#include <math.h>

static void fade(struct sample_counts *counts)
{
	for (enum sample_path path = 0; path < SAMPLE_PATHS; path++)
		counts->by_path[path] /= 4;
}

void loss_estimate_add_poll(struct loss_estimate *estimate, const struct capture_poll *poll,
			    uint64_t since)
{
	if (!estimate->since)
		estimate->since = since;
	for (enum sample_path path = 0; path < SAMPLE_PATHS; path++)
		estimate->overwritten[path] += poll->overwritten[path];
	estimate->skipped += poll->skipped;
	if (!poll->queued)
		return;
	fade(&estimate->seen);
	vector_for_each(counts, &estimate->wanted)
		fade(counts);
}

/* Where nothing has been seen, it is all taken to be of the sampled events. */
static uint64_t part_of(uint64_t missing, double wanted, double seen, uint32_t event)
{
	if (seen > 0)
		return llround((double)missing * wanted / seen);
	return event ? 0 : missing;
}

static struct losses losses_of(const struct loss_estimate *estimate, uint32_t event)
{
	struct losses losses = { .event = event, .thinned = event ? 0 : estimate->thinned };
	double all_wanted = 0, all_seen = 0;

	for (enum sample_path path = 0; path < SAMPLE_PATHS; path++) {
		double wanted = event < estimate->wanted.count
					? estimate->wanted.items[event].by_path[path]
					: 0;
		double seen = estimate->seen.by_path[path];

		losses.lost += part_of(estimate->lost[path], wanted, seen, event);
		losses.overwritten += part_of(estimate->overwritten[path], wanted, seen, event);
		all_wanted += wanted;
		all_seen += seen;
	}
	losses.skipped = part_of(estimate->skipped, all_wanted, all_seen, event);
	/* A file keeps only one count for a collector's own event. */
	return event ? (struct losses){ .event = event, .lost = losses_samples(&losses) } : losses;
}

struct error *loss_estimate_flush(struct loss_estimate *estimate, struct session *session)
{
	for (uint32_t event = 0; event < MAX(estimate->wanted.count, 1); event++) {
		struct losses losses = losses_of(estimate, event);

		TRY(session_add_losses(session, estimate->since, &losses));
	}
	*estimate = (struct loss_estimate){ .seen = estimate->seen, .wanted = estimate->wanted };
	return NULL;
}
