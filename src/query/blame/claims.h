/*
 * A claim asks what something was doing during some time, on behalf of some of the waiters'
 * nanoseconds. Following a wait turns claims into other claims, until each has become a cause.
 */
#pragma once

#include "query/blame/causes.h"
#include "query/blame/tracks.h"

struct claim {
	struct charge charge;
	/* This wait has led here. What it was waiting for had happened by @deadline. */
	const struct span *via;
	uint64_t deadline;
	/* It stems from a short wait that was kept by chance; see bpf/programs/wait_sampling.h. */
	bool is_by_chance;

	/* It is on one of these two. */
	const struct tracked_wait *wait;
	struct {
		enum track_kind kind;
		uint64_t key;
		int32_t except_tid; /* The samples of this thread are no answer. */
		/* Time that the samples do not cover is this. With NO_NOTE they stand for all. */
		enum note rest;
	} track;
};

typedef VECTOR(struct claim) claim_vector;

/* The part of @claim that lies in @times, which must overlap it. */
static inline struct claim claim_part(const struct claim *claim, struct time_range times)
{
	struct claim part = *claim;

	part.charge.times = time_range_overlap(claim->charge.times, times);
	part.charge.amount *= (double)time_range_length(part.charge.times) /
			      (double)time_range_length(claim->charge.times);
	return part;
}

/* Takes claims that ask the same of one track, in time order. */
typedef struct error *claims_visitor(void *context, const claim_vector *claims);

/*
 * Visits @claims, which are on tracks, and empties them. Those that overlap are added up first, so
 * that the time of one holder is gone through once however many wait for it.
 */
MUST_CHECK struct error *claims_visit(claim_vector *claims, claims_visitor *visit, void *context);
/* Leaves about @limit at most. Small ones stand for each other, and the sum stays the same. */
void claims_thin(claim_vector *claims, size_t limit);
