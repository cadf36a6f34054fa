/* Sums of time by subject and by step, from which each subject's series is made. */
#pragma once

#include "why/analysis.h"

/* The strings are interned, and last as long as the scan that has been counted. */
struct subject_key {
	const struct string *program;
	const char *part; /* This is a function or a resource, or NULL for all of the program. */
	uint64_t kind;	  /* The caller may tell subjects apart by this too. */
};

struct subject {
	struct subject_key key;
	uint64_t total; /* This is within the range that is asked about. */
};

struct tally {
	const struct analysis *analysis;
	uint64_t step;
	struct table subjects;
	struct map sums; /* by subject and step */
};

void tally_init(struct tally *tally, const struct analysis *analysis);
void tally_deinit(struct tally *tally);
/* A wait is spread over its steps. */
MUST_CHECK struct error *tally_add(struct tally *tally, struct subject_key key,
				   const struct scanned *scanned);
/* Lists up to @most subjects, by their totals from the largest down. */
MUST_CHECK struct error *tally_rank(const struct tally *tally, size_t most, u32_vector *subjects);

static inline const struct subject *tally_subject(const struct tally *tally, uint32_t subject)
{
	return table_at(&tally->subjects, subject);
}

/* How much of @range was recorded with waits. */
uint64_t time_with_waits(const struct query *query, struct time_range range);

/* The time that a series covers. */
struct grid {
	struct time_range range;
	uint64_t step;
	VECTOR(uint64_t)
	recorded; /* This is the time of each step in which its event was sampled. */
};

static inline void grid_deinit(struct grid *grid)
{
	vector_free(&grid->recorded);
}

/* Its steps are whole steps of the tally, and at least @least long. */
MUST_CHECK struct error *grid_init(struct grid *grid, const struct tally *tally, uint64_t least,
				   bool is_of_waits);
struct steps grid_steps(const struct grid *grid, struct time_range range);
struct time_range grid_range(const struct grid *grid, struct steps steps);

/* Each level is the sum for that step, times @scale, for each nanosecond that was recorded. */
MUST_CHECK struct error *tally_series(const struct tally *tally, uint32_t subject,
				      const struct grid *grid, double scale, struct series *series);

/* The same as series_find_episodes(), with the dips that suit the grid. */
MUST_CHECK struct error *grid_find_episodes(const struct grid *grid, const struct series *series,
					    struct usual_level usual, double least,
					    episode_vector *episodes);
/* Sums up the episodes that reach into @window. */
double excess_within(const episode_vector *episodes, struct steps window);
/* Gives the largest that reaches into @window, or NULL. */
const struct episode *worst_episode(const episode_vector *episodes, struct steps window);
/* Adds a sentence to the last finding if there are several episodes. */
MUST_CHECK struct error *tell_recurrence(struct analysis *analysis, const struct grid *grid,
					 const episode_vector *episodes);
