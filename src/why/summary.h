/* Sums up some samples or waits: whose they are, and which function most of them are under. */
#pragma once

#include "why/analysis.h"

/* A function, a process or a resource stands for some samples if it has such a part of them. */
#define MOSTLY 0.6
#define NEARLY_ALL 0.9

/* Names are "" where there is none. They last until the next turn of the loop. */
struct hot_path {
	/* This is the innermost of the program's own that has most of the weight. */
	const char *function;
	const char *caller; /* So is this, among those above it. */
	const char *callee; /* This is a function of a library or of the kernel below it. */
	double share;	    /* This is the function's, from 0 to 1. */
	/* No function has most, so it is only the one that has the most for itself. */
	bool is_spread;
	/* If the function's weight is spread over others of the program's own, this has the most.
	 */
	const char *largest_part;
	double share_of_part;
};

struct summary {
	double total;
	size_t count; /* of the samples or waits */
	struct table stacks, processes, threads, texts;
};

void summary_init(struct summary *summary);
void summary_deinit(struct summary *summary);
/* The scan must outlive the summary. */
MUST_CHECK struct error *summary_add(struct summary *summary, const struct scanned *scanned,
				     double weight);
/* Takes what was usual off the stacks, so that the hot path is that of what has grown. */
MUST_CHECK struct error *summary_subtract(struct summary *summary, const struct summary *usual,
					  double factor);

MUST_CHECK struct error *summary_hot_path(const struct summary *summary, struct analysis *analysis,
					  struct hot_path *path);
/* Gives the program's own binary that has the most weight, or NULL. */
MUST_CHECK struct error *summary_binary(const struct summary *summary, struct analysis *analysis,
					const struct binary **binary);

struct leader {
	const char *text; /* It is "" if there is none. */
	double share;
};

enum summed_text { TEXT_OF_RESOURCE, TEXT_OF_CHAIN, TEXT_OF_ACTIVITY, TEXT_OF_THREAD };

struct leader summary_leader(const struct summary *summary, enum summed_text which);

struct owners {
	int32_t pid; /* This one has the most. */
	size_t processes, threads;
	bool is_one_process; /* It has nearly all. */
};

struct owners summary_owners(const struct summary *summary);
/* Gives "shop (pid 4121)", or "12 processes of shop". */
struct sentence describe_owners(const char *program, struct owners owners);
/* Gives "in f, called from g", with a space before it; or "". */
struct sentence describe_hot_path(const struct hot_path *path);

/* Scans the samples of one program, or with NULL of all. It needs both deinits in any case. */
MUST_CHECK struct error *summarize(struct analysis *analysis, const struct query *query,
				   const struct string *program, struct scan *scan,
				   struct summary *summary);
