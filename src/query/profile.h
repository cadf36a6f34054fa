/* The answer to a query: its rows, and on request the calls that connect them. */
#pragma once

#include "query/usage.h"
#include "query/waits.h"

#define TREND_POINTS 9

struct row {
	uint32_t group, label;
	uint32_t site; /* one of those that it stands for; NO_SITE in the root of a group's calls */
	/* If it is not 0 in two rows, it orders them as the values of their keys do. */
	uint32_t rank;
	bool is_hidden;		   /* it is only there to hold call trees together */
	uint64_t samples, self;	   /* self and total are sums of periods */
	uint64_t total;		   /* recursion counted once; 0 until the profile has totals */
	uint64_t identity;	   /* See row_identity(). It is for the keys that the row has. */
	float trend[TREND_POINTS]; /* self, over equal parts of the range */
};

/*
 * A node of the tree of all stacks. Call 0 is the root, and its children are the roots of the
 * groups. Siblings can have the same row; struct tree merges them.
 */
struct call {
	uint32_t parent, first_child, next_sibling;
	uint32_t row : 31;
	uint32_t is_outermost : 1; /* no call above it has the same row */
	uint64_t self, total;
};

/* The row that a label has in the first group that had it. All zeroes is none. */
struct label_row {
	uint32_t row;	      /* + 1 */
	uint32_t shown_group; /* + 1, once the row has a site that is shown */
};

struct profile {
	struct scan scan;
	VECTOR(struct row) rows;
	uint64_t samples, period; /* in view: what 100% is */
	uint64_t idle_period;	  /* the part of that which is idling */
	double period_squares;	  /* of the same samples */
	struct usage usage;
	struct wait_tally waits;
	VECTOR(double)
	byte_ages;	 /* For allocations, by row: the sum of each one's bytes times its age. */
	bool has_bursts; /* Some of those were seen while the allocator was probed in bursts. */
	bool is_counted, has_totals;
	VECTOR(struct call) calls;

	size_t next_source, next_step; /* to count */
	VECTOR(struct label_row) row_of_label;
	struct map other_rows;		/* by group and label */
	struct call_builder *builder;	/* while the calls are half made */
	struct sliding_counts *sliding; /* once it has been moved */
};

/* Does not wait for names: see scan.is_pending. Needs profile_deinit() even when it fails. */
MUST_CHECK struct error *profile_init(struct profile *profile, const struct query *query);
/* The same in steps. Each works until about @deadline, by clock_now(); the last sets is_counted. */
MUST_CHECK struct error *profile_begin(struct profile *profile, const struct query *query);
MUST_CHECK struct error *profile_advance(struct profile *profile, uint64_t deadline);
/* For a front end that can wait: returns with every name there. With @calls, it adds those too. */
MUST_CHECK struct error *profile_init_complete(struct profile *profile, const struct query *query,
					       bool calls);
/*
 * Counts another range, which costs far less than a new profile if the two overlap; see
 * scan_move(). The calls are gone, and rows that are not in that range stay, hidden. After a
 * failure, the only thing left to do with it is profile_deinit().
 */
MUST_CHECK struct error *profile_move(struct profile *profile, struct time_range range,
				      bool with_totals);
void profile_deinit(struct profile *profile);

/* Adds the calls, the totals, and rows for the functions that only call others. */
MUST_CHECK struct error *profile_add_calls(struct profile *profile);
/* The same in steps, until profile_has_calls(). Each can add rows, which moves the others. */
MUST_CHECK struct error *profile_advance_calls(struct profile *profile, uint64_t deadline);
void call_builder_free(struct call_builder *builder);
/* A sentence for the user if the shares of a counted profile are not to be trusted, or else "". */
struct sentence profile_caveat(const struct profile *profile);
/* Finds or adds the row of a site, or with NO_SITE the root of a group. */
MUST_CHECK struct error *profile_row_for(struct profile *profile, uint32_t group, uint32_t site,
					 uint32_t *row);

/* How many CPUs the samples in view kept busy. */
static inline double profile_busy_cpus(const struct profile *profile)
{
	return usage_cpus(&profile->usage, profile->period - profile->idle_period);
}

static inline bool profile_has_calls(const struct profile *profile)
{
	return profile->calls.count && !profile->builder;
}

static inline const struct group *row_group(const struct profile *profile, const struct row *row)
{
	return scan_group(&profile->scan, row->group);
}

static inline const struct label_key *row_label(const struct profile *profile,
						const struct row *row)
{
	return scan_label(&profile->scan, row->label);
}

/* The root of a group's calls has no keys of a frame. */
static inline uint32_t row_keys(const struct profile *profile, const struct row *row)
{
	return profile->scan.query.keys & (row->site == NO_SITE ? ~FRAME_KEYS : ~0u);
}

static inline const struct site *row_site(const struct profile *profile, const struct row *row)
{
	return row->site == NO_SITE ? NULL : &profile->scan.sites.items[row->site];
}

static inline const char *row_text(const struct profile *profile, const struct row *row,
				   enum sort_key key, struct label *scratch)
{
	return key_text(row_group(profile, row), row_label(profile, row), key, scratch);
}

/* The mean age of the row's own bytes at the end of the range, or 0. */
uint64_t row_age(const struct profile *profile, const struct row *row);
/* The name of a row as a node of a call tree: its function, or for a group's root the group. */
void row_caption(const struct profile *profile, const struct row *row, struct buffer *out);
/* The same for rows of the same values of @keys, in any profile. */
uint64_t row_identity(const struct profile *profile, const struct row *row, uint32_t keys);

enum { ORDER_SELF = ALL_SORT_KEYS, ORDER_TOTAL };

struct row_order {
	unsigned by; /* ORDER_SELF, ORDER_TOTAL or a sort key */
	bool inverted;
	bool callers_too; /* list rows without samples of their own */
	double percent_limit;
};

/* The numbers of the rows to show, largest or alphabetically first. */
MUST_CHECK struct error *profile_list(const struct profile *profile, struct row_order order,
				      u32_vector *rows);
/* Orders by the values of the keys alone. */
int row_compare_keys(const struct profile *profile, const struct row *a,
		     const struct profile *other, const struct row *b);

/* The rest is for the files that count a profile. */

/* Of the samples in view. */
struct sample_sums {
	uint64_t samples, period, idle_period;
	double period_squares;
};

static ALWAYS_INLINE void sample_sums_count(struct sample_sums *sums, const struct scanned *scanned)
{
	double period = (double)(int64_t)scanned->period;
	double square = period * period;

	/* The samples of a sum are taken to have had equal periods. */
	if (UNLIKELY(scanned->entry->count > 1))
		square /= scanned->entry->count;
	sums->samples += scanned->entry->count;
	sums->period += scanned->period;
	sums->period_squares += square;
	if (UNLIKELY(scanned->is_idling))
		sums->idle_period += scanned->period;
}

void profile_add_sums(struct profile *profile, const struct sample_sums *sums);
/* Leaves the rows hidden, and every count 0. */
void profile_clear_counts(struct profile *profile);

/* Finds or adds the row of a sample that is not hidden. */
static ALWAYS_INLINE MUST_CHECK struct error *
profile_row_of_sample(struct profile *profile, const struct scanned *scanned, uint32_t *row)
{
	const struct label_row *first = scanned->label < profile->row_of_label.count
						? &profile->row_of_label.items[scanned->label]
						: NULL;
	uint32_t found;

	if (first && first->shown_group == scanned->group + 1) {
		*row = first->row - 1;
		return NULL;
	}
	TRY(profile_row_for(profile, scanned->group, scanned->site, &found));
	*row = found;
	return NULL;
}

/* Whether the next can count the range that the profile's scan has. */
bool profile_can_slide(const struct profile *profile);
MUST_CHECK struct error *profile_slide(struct profile *profile, bool with_totals);
void sliding_counts_free(struct sliding_counts *counts);
