/*
 * A range of an archive can hold more than fits in memory. Then every segment of it is still read,
 * but each sample is kept only by chance, with a weight that makes good for the rest. So no job is
 * favoured by its timing, and every share is unbiased.
 */
#pragma once

#include "archive/archive.h"

/* Beyond this, only one sample in so many is loaded. */
#define MAX_LOADED_SAMPLES 1000000
#define LOADED_RANGES 2

struct thinning {
	struct session *session;
	struct time_range ranges[LOADED_RANGES]; /* that are wanted, by the wall clock */
	uint64_t stride;			 /* one sample in so many is kept */
	uint64_t grain;				 /* of their times, where those are rough */
	uint64_t run_start; /* of the recorder whose segments are being read; the caller sets it */
	uint64_t random;
};

/* Keeps everything. */
struct thinning thinning_of_all(struct session *session);
/* Chooses the stride for @ranges, which count from the archive's start, and tells the session. */
struct thinning thinning_for(struct session *session, const struct archive *archive,
			     const struct time_range *ranges);

/* How much of @times is wanted. */
uint64_t thinning_overlap(const struct thinning *thinning, struct time_range times);
/* Where in the history something of @time goes. */
uint64_t thinning_time(const struct thinning *thinning, uint64_t time);
/* Draws the lot of one sample. */
bool thinning_keeps(struct thinning *thinning);
