/* A level over equal steps of time, and what stands out in it. */
#pragma once

#include "base/vector.h"

/* This is the level of a step that was not recorded. */
#define UNRECORDED (-1.0)

/* These are the steps from one up to another. */
struct steps {
	size_t from, to;
};

struct series {
	VECTOR(double) levels;
};

struct episode {
	struct steps steps;
	double excess; /* This is the sum of its levels beyond the usual one. */
};

typedef VECTOR(struct episode) episode_vector;

/* The level has been about @before until step @at, and about @after since. */
struct level_shift {
	size_t at;
	double before, after;
};

static inline void series_deinit(struct series *series)
{
	vector_free(&series->levels);
}

static inline struct steps series_steps(const struct series *series)
{
	return (struct steps){ 0, series->levels.count };
}

static inline struct steps steps_overlap(struct steps a, struct steps b)
{
	size_t from = MAX(a.from, b.from);

	return (struct steps){ from, MAX(from, MIN(a.to, b.to)) };
}

/* All of these pass over what was not recorded, and give 0 if nothing was. */
double series_sum(const struct series *series, struct steps steps);
double series_mean(const struct series *series, struct steps steps);
MUST_CHECK struct error *series_quantile(const struct series *series, struct steps steps,
					 double part, double *level);
/* Leaves out the steps at both ends that are no higher than @level. */
struct steps series_trim(const struct series *series, struct steps steps, double level);
/* Whether each quarter of the steps has a good part of the mean. */
bool series_is_steady(const struct series *series, struct steps steps);

struct usual_level {
	double median;
	double limit; /* What is above this is unusual. */
};

/* The limit is above the median by at least @rise, and by at least @relative_rise times that. */
MUST_CHECK struct error *series_usual_level(const struct series *series, double rise,
					    double relative_rise, struct usual_level *usual);
/*
 * Finds, in order, the stretches above the limit whose excess over the median is at least @least.
 * A dip of up to @longest_dip steps does not end one.
 */
MUST_CHECK struct error *series_find_episodes(const struct series *series, struct usual_level usual,
					      double least, size_t longest_dip,
					      episode_vector *episodes);
/* Gives the usual number of steps from one start to the next, or 0 if they are not regular. */
MUST_CHECK struct error *episodes_period(const episode_vector *episodes, double *period);

/*
 * Finds the rise that lasts to the end and best explains the levels, with @least_steps or more on
 * each side. Its @at is 0 if there is none that nearly all steps agree with.
 */
MUST_CHECK struct error *series_find_rise(const struct series *series, size_t least_steps,
					  struct level_shift *rise);
