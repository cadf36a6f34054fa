/*
 * What stands out in a range, in sentences; docs/why.md has the rules. It is made of the same
 * queries as the views, and each finding names the view that shows it.
 */
#pragma once

#include "query/query.h"

#define MAX_FINDINGS 7

enum finding_kind {
	FINDING_CPU,
	FINDING_SPIKE,
	FINDING_CHANGE,
	FINDING_LOCK,
	FINDING_PEER,
	FINDING_DISK,
	FINDING_STARVED,
	FINDING_QUOTA,
	FINDING_MEMORY,
	FINDING_OOM,
	FINDING_KINDS,
};

enum evidence_view {
	SHOWS_CPU,
	SHOWS_DIFF,
	SHOWS_WAITS,
	SHOWS_CAUSES,
	SHOWS_PAGES,
	SHOWS_BLOCKS,
	SHOWS_SIZES
};

struct evidence {
	enum evidence_view view;
	struct time_range range;
	struct time_range baseline; /* This is for a diff. */
	int32_t pid;		    /* It is 0 if the finding is about several processes. */
	char *process;		    /* This is the name of that or those. */
	char *waiter;		    /* For causes, this is the function that waited. */
};

/* Its texts are untrusted. None is NULL, and a name that is not known is "". */
struct finding {
	enum finding_kind kind;
	double weight; /* It only orders the findings. */
	struct time_range range;
	/* These are of the cause. */
	int32_t pid;
	char *comm, *symbol, *resource;
	text_vector sentences; /* The first tells what happened, without the time. */
	struct evidence evidence;
	bool is_episode; /* It has come and gone. */
	bool recurs;	 /* Its last sentence then tells how often. */
};

/* All zeroes is empty. It refers to no session. */
struct findings {
	VECTOR(struct finding) list; /* The weightiest is first. */
	struct time_range range;     /* This is the query's, cut to what there is. */
	text_vector unmeasured;	     /* Each is a sentence on what could not have been found. */
	bool lacks_names;	     /* Some were still loading. */
};

/* It is called every few milliseconds, and must change no session. An error ends the search. */
struct progress_callback {
	struct error *(*call)(void *context);
	void *context;
};

/*
 * Of the query, only the sessions, the range and the filter's choice of tasks count. Whatever the
 * sessions have around the range tells what is usual; of an archive, it loads what it lacks.
 * @progress may be NULL. It needs findings_deinit() even when it fails.
 */
MUST_CHECK struct error *findings_init(struct findings *findings, const struct query *query,
				       const struct progress_callback *progress);
/* For a front end that can wait: returns with every name there. */
MUST_CHECK struct error *findings_init_complete(struct findings *findings,
						const struct query *query);
void findings_deinit(struct findings *findings);

/* Gives the time around @range that tells what is usual, which is worth loading with it. */
struct time_range surroundings_of(struct time_range range);

const char *finding_kind_name(enum finding_kind kind);
/* Gives "03:04:12 to 03:04:31", with the day and with tenths where they are needed. */
struct sentence describe_range(const struct query *query, struct time_range range);
/* The same as --time takes it. */
struct sentence range_as_option(const struct query *query, struct time_range range);
