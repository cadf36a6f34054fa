/* The answer to a query: its rows, and on request the calls that connect them. */
#pragma once

#include "query/usage.h"
#include "query/waits.h"

#define TREND_POINTS 9

struct row {
	uint32_t group, label;
	uint32_t site; /* one of those that it stands for; NO_SITE in the root of a group's calls */
	bool is_hidden;		   /* it is only there to hold call trees together */
	uint64_t samples, self;	   /* self and total are sums of periods */
	uint64_t total;		   /* recursion counted once; 0 until the profile has totals */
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

struct profile {
	struct scan scan;
	VECTOR(struct row) rows;
	uint64_t samples, period; /* in view: what 100% is */
	uint64_t idle_period;	  /* the part of that which is idling */
	double period_squares;	  /* of the same samples */
	struct usage usage;
	struct wait_tally waits;
	bool is_counted, has_totals;
	VECTOR(struct call) calls;

	size_t next_source, next_step; /* to count */
	u32_vector row_of_label;       /* + 1; for the first group that has the label */
	struct map other_rows;	       /* by group and label */
	struct call_builder *builder;  /* while the calls are half made */
	struct running_totals *totals;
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
 * Counts another range, which costs less than a new profile; see scan_move(). The calls are gone,
 * and rows that are not in that range stay, hidden.
 */
MUST_CHECK struct error *profile_move(struct profile *profile, struct time_range range);
void profile_deinit(struct profile *profile);

/* Adds the calls, the totals, and rows for the functions that only call others. */
MUST_CHECK struct error *profile_add_calls(struct profile *profile);
/* The same in steps, until profile_has_calls(). Each can add rows, which moves the others. */
MUST_CHECK struct error *profile_advance_calls(struct profile *profile, uint64_t deadline);
/* Adds all that but the calls. After a short move forward, it has far less to do. */
MUST_CHECK struct error *profile_add_totals(struct profile *profile);
void call_builder_free(struct call_builder *builder);
void running_totals_free(struct running_totals *totals);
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

static inline const struct site *row_site(const struct profile *profile, const struct row *row)
{
	return row->site == NO_SITE ? NULL : &profile->scan.sites.items[row->site];
}

static inline const char *row_text(const struct profile *profile, const struct row *row,
				   enum sort_key key, struct label *scratch)
{
	return key_text(row_group(profile, row), row_label(profile, row), key, scratch);
}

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
