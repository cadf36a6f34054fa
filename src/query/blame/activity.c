/*
 * A thread's long waits are known exactly. Of the time between them there are only samples: those
 * of the CPU, and the short waits that were kept by chance. A brief stretch may have none, so all
 * the stretches that are claimed of a track are pooled, and their samples share out the sum.
 */
#include <math.h>

#include "query/blame/walk.h"

/* Samples stand for more time than they weigh only within so many standard deviations. */
#define DEVIATIONS 3

/* A sample, or a short wait. The amount is what it weighs for the waiters. */
struct pooled_sample {
	struct charge charge;
	struct span_site site;
	const struct tracked_wait *wait;
	const struct claim *claim;
};

struct sample_pool {
	struct walk *walk;
	const struct track *track; /* It may be NULL. */
	struct charge owed;
	VECTOR(struct pooled_sample) samples;
	double weight, weight_squares;
	double excepted; /* The samples that are no answer weigh this much. */
};

static struct error *add_to_pool(struct sample_pool *pool, struct pooled_sample pooled)
{
	if (pooled.charge.amount <= 0)
		return NULL;
	pool->weight += pooled.charge.amount;
	pool->weight_squares += pooled.charge.amount * pooled.charge.amount;
	return vector_push(&pool->samples, pooled);
}

static double rate_of(const struct claim *claim)
{
	return claim->charge.amount / (double)time_range_length(claim->charge.times);
}

/* Adds a time of @claim in which no long wait is known. */
static struct error *add_stretch(struct sample_pool *pool, const struct claim *claim,
				 struct time_range times)
{
	const struct tracks *tracks = &pool->walk->tracks;
	const struct track *track = pool->track;

	if (times.from >= times.to)
		return NULL;
	pool->owed.amount += rate_of(claim) * (double)time_range_length(times);
	pool->owed.times = time_range_union(pool->owed.times, times);
	for (size_t i = track ? track_samples_before(tracks, track, times.from) : 0;
	     track && i < track->samples.count; i++) {
		struct entry sample = track_sample(tracks, track, i);
		const struct comm *comm =
			context_at(&tracks->session->history, sample.site.context)->comm;
		double weight =
			(double)sample.period * pool->walk->time_per_period * rate_of(claim);

		if (sample.times.from >= times.to)
			break;
		if (comm->thread->tid == claim->track.except_tid)
			pool->excepted += weight;
		else
			TRY(add_to_pool(pool,
					(struct pooled_sample){ .charge = { claim->charge.chain,
									    sample.times, weight },
								.site = sample.site }));
	}
	return NULL;
}

static struct error *claim_wait(struct walk *walk, const struct claim *claim, struct charge charge,
				const struct tracked_wait *wait)
{
	return vector_push(&walk->on_waits,
			   (struct claim){ .charge = charge,
					   .via = claim->via,
					   .deadline = claim->deadline,
					   .is_by_chance = claim->is_by_chance || wait->span->value,
					   .wait = wait });
}

static struct charge part_during(const struct claim *claim, const struct span *wait)
{
	return claim_part(claim, (struct time_range){ wait->from, wait->to }).charge;
}

static struct error *add_claim(struct sample_pool *pool, const struct claim *claim)
{
	const struct track *track = pool->track;
	struct time_range rest = claim->charge.times;

	if (!track || !track->waits.count)
		return add_stretch(pool, claim, rest);

	const struct tracked_wait *first = track->waits.items + track_waits_until(track, rest.from);
	const struct tracked_wait *end = first;

	while (end < track->waits.items + track->waits.count && end->span->from < rest.to)
		end++;
	/* Two short waits that overlap were kept for the same moment, which the claim is about. */
	for (const struct tracked_wait *wait = first; claim->is_by_chance && wait < end; wait++) {
		struct charge whole = part_during(claim, wait->span);

		whole.amount = claim->charge.amount;
		if (wait->span->value)
			return claim_wait(pool->walk, claim, whole, wait);
	}
	for (const struct tracked_wait *wait = first; wait < end; wait++) {
		struct claim left = claim_part(claim, rest);
		struct charge part = part_during(&left, wait->span);

		if (!time_range_length(part.times))
			continue;
		if (wait->span->value) {
			part.amount = (double)span_weight(wait->span, part.times) * rate_of(claim);
			TRY(add_to_pool(pool, (struct pooled_sample){ part, .wait = wait,
								      .claim = claim }));
			continue;
		}
		TRY(add_stretch(pool, claim, (struct time_range){ rest.from, part.times.from }));
		TRY(claim_wait(pool->walk, claim, part, wait));
		rest.from = part.times.to;
		if (rest.from == rest.to)
			break;
	}
	return add_stretch(pool, claim, rest);
}

/* Gives the part of what is owed that the samples account for. It is 1 if chance can explain the
 * rest. */
static double covered_part(const struct sample_pool *pool, const struct claim *claim)
{
	double expected = pool->owed.amount - pool->excepted;

	if (pool->weight <= 0)
		return 0;
	if (!claim->track.rest || claim->is_by_chance ||
	    pool->weight + DEVIATIONS * sqrt(pool->weight_squares) >= expected)
		return 1;
	return pool->weight / expected;
}

static struct error *charge_rest(struct sample_pool *pool, const struct claim *claim, double part)
{
	struct causes *causes = &pool->walk->causes;
	struct charge rest = pool->owed;

	rest.amount *= part;
	if (claim->track.kind == TRACK_OF_THREAD)
		return charge_thread(causes, rest,
				     thread_comm_at(pool->track->comm->thread, rest.times.to - 1),
				     NULL, claim->track.rest);
	rest.chain = chain_without_last(causes, rest.chain);
	return charge_site(causes, rest, claim->via->site,
			   claim->track.rest ? claim->track.rest : NOTE_OTHERS_RAN);
}

static struct error *share_out(struct sample_pool *pool, const claim_vector *claims)
{
	vector_for_each(claim, claims)
		TRY(add_claim(pool, claim));

	double covered = covered_part(pool, claims->items);

	vector_for_each(pooled, &pool->samples) {
		pooled->charge.amount *= covered * pool->owed.amount / pool->weight;
		if (pooled->wait)
			TRY(claim_wait(pool->walk, pooled->claim, pooled->charge, pooled->wait));
		else
			TRY(charge_site(&pool->walk->causes, pooled->charge, pooled->site,
					NO_NOTE));
	}
	return covered < 1 && pool->owed.amount > 0 ? charge_rest(pool, claims->items, 1 - covered)
						    : NULL;
}

struct error *find_activity(void *context, const claim_vector *claims)
{
	struct walk *walk = context;
	const struct claim *first = claims->items;

	TRY(tracks_add_samples(&walk->tracks, first->track.kind));

	struct sample_pool pool = { .walk = walk,
				    .track = track_of(&walk->tracks, first->track.kind,
						      first->track.key),
				    .owed.chain = first->charge.chain };
	struct error *error = share_out(&pool, claims);

	vector_free(&pool.samples);
	return error;
}
