#include "why/series.h"

#include <math.h>

#define QUARTERS 4
#define BAND_WIDTHS 3
/* A level is steady if no quarter has less than this part of its mean. */
#define STEADY_PART 0.3
/* So many of the gaps must be within the tolerance of the usual one, for episodes to be regular. */
#define REGULAR_PART 0.7
#define PERIOD_TOLERANCE 0.15
/* So many of the steps on each side of a rise must be on that side of its middle. */
#define AGREEING_PART 0.85

static size_t count_recorded(const struct series *series, struct steps steps)
{
	size_t count = 0;

	for (size_t i = steps.from; i < steps.to; i++)
		count += series->levels.items[i] >= 0;
	return count;
}

double series_sum(const struct series *series, struct steps steps)
{
	double sum = 0;

	for (size_t i = steps.from; i < steps.to; i++)
		sum += MAX(series->levels.items[i], 0);
	return sum;
}

double series_mean(const struct series *series, struct steps steps)
{
	return series_sum(series, steps) / (double)MAX(count_recorded(series, steps), 1);
}

static int by_level(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

struct error *series_quantile(const struct series *series, struct steps steps, double part,
			      double *level)
{
	AUTO_VECTOR VECTOR(double) sorted = {};

	for (size_t i = steps.from; i < steps.to; i++)
		if (series->levels.items[i] >= 0)
			TRY(vector_push(&sorted, series->levels.items[i]));
	vector_sort(&sorted, by_level);
	*level = sorted.count ? sorted.items[(size_t)(part * (double)(sorted.count - 1))] : 0;
	return NULL;
}

struct steps series_trim(const struct series *series, struct steps steps, double level)
{
	while (steps.from < steps.to && series->levels.items[steps.from] <= level)
		steps.from++;
	while (steps.from < steps.to && series->levels.items[steps.to - 1] <= level)
		steps.to--;
	return steps;
}

bool series_is_steady(const struct series *series, struct steps steps)
{
	double least = STEADY_PART * series_mean(series, steps);
	size_t length = steps.to - steps.from;

	for (size_t i = 0; i < QUARTERS; i++) {
		struct steps quarter = { steps.from + i * length / QUARTERS,
					 steps.from + (i + 1) * length / QUARTERS };

		if (count_recorded(series, quarter) && series_mean(series, quarter) < least)
			return false;
	}
	return true;
}

struct error *series_usual_level(const struct series *series, double rise, double relative_rise,
				 struct usual_level *usual)
{
	double low, median, high;

	TRY(series_quantile(series, series_steps(series), 0.25, &low));
	TRY(series_quantile(series, series_steps(series), 0.5, &median));
	TRY(series_quantile(series, series_steps(series), 0.75, &high));

	/* A level that goes up and down all the time must leave that band by far. */
	double beyond_band = BAND_WIDTHS * MIN(median - low, high - median);

	*usual = (struct usual_level){ median, median + MAX(MAX(rise, relative_rise * median),
							    beyond_band) };
	return NULL;
}

struct error *series_find_episodes(const struct series *series, struct usual_level usual,
				   double least, size_t longest_dip, episode_vector *episodes)
{
	const double *levels = series->levels.items;

	for (size_t at = 0; at < series->levels.count; at++) {
		struct episode episode = { .steps = { at, at + 1 } };

		if (levels[at] <= usual.limit)
			continue;
		for (at++; at < series->levels.count && at <= episode.steps.to + longest_dip; at++)
			if (levels[at] > usual.limit)
				episode.steps.to = at + 1;
		at = episode.steps.to;
		episode.excess = series_sum(series, episode.steps) -
				 usual.median * (double)count_recorded(series, episode.steps);
		if (episode.excess >= least)
			TRY(vector_push(episodes, episode));
	}
	return NULL;
}

struct error *episodes_period(const episode_vector *episodes, double *period)
{
	AUTO(series_deinit) struct series gaps = {};
	double usual, sum = 0;
	size_t regular = 0;

	*period = 0;
	for (size_t i = 1; i < episodes->count; i++)
		TRY(vector_push(&gaps.levels, (double)(episodes->items[i].steps.from -
						       episodes->items[i - 1].steps.from)));
	TRY(series_quantile(&gaps, series_steps(&gaps), 0.5, &usual));
	vector_for_each(gap, &gaps.levels) {
		if (fabs(*gap - usual) > MAX(PERIOD_TOLERANCE * usual, 1))
			continue;
		sum += *gap;
		regular++;
	}
	if (regular >= 2 && (double)regular >= REGULAR_PART * (double)gaps.levels.count)
		*period = sum / (double)regular;
	return NULL;
}

static double part_above(const struct series *series, struct steps steps, double level)
{
	size_t above = 0;

	for (size_t i = steps.from; i < steps.to; i++)
		above += series->levels.items[i] > level;
	return (double)above / (double)MAX(count_recorded(series, steps), 1);
}

/* Two means explain the levels best where their difference, weighted by both sizes, is largest. */
static size_t best_split(const struct series *series, size_t least_steps)
{
	double total = series_sum(series, series_steps(series)), sum = 0, best = 0;
	size_t count = count_recorded(series, series_steps(series)), before = 0, split = 0;

	for (size_t at = 0; at < series->levels.count; at++) {
		if (series->levels.items[at] < 0)
			continue;
		if (before >= least_steps && count - before >= least_steps) {
			double left = (double)before, right = (double)(count - before);
			double score = ((total - sum) / right - sum / left) * sqrt(left * right);

			split = score > best ? at : split;
			best = MAX(best, score);
		}
		sum += series->levels.items[at];
		before++;
	}
	return split;
}

struct error *series_find_rise(const struct series *series, size_t least_steps,
			       struct level_shift *rise)
{
	size_t at = best_split(series, least_steps), end = series->levels.count;
	struct steps before = { 0, at }, after = { at, end };
	double last;

	*rise = (struct level_shift){ .before = series_mean(series, before),
				      .after = series_mean(series, after) };
	if (!at)
		return NULL;

	double middle = (rise->before + rise->after) / 2;

	TRY(series_quantile(series, (struct steps){ end - least_steps, end }, 0.5, &last));
	if (last > middle && part_above(series, after, middle) >= AGREEING_PART &&
	    part_above(series, before, middle) <= 1 - AGREEING_PART)
		rise->at = at;
	return NULL;
}
