/* A question to the histories of some sessions: which samples, and grouped by what. */
#pragma once

#include "query/keys.h"
#include "session/axis.h"

/* Narrows the view to one subject, which becomes 100%. */
struct zoom {
	enum sort_key
		key; /* comm, pid, tid or dso; or ppid, for a process with all its descendants */
	int32_t id;
	char *name; /* the comm, pool or dso; for a task, only a caption */
};

/* All zeroes lets every sample through. It owns all it refers to, and is tied to no session. */
struct filter {
	/* Samples that fail these are as if they had never been taken. */
	VECTOR(struct zoom) zooms;
	i32_vector pids, tids;
	bool has_cpus;
	struct cpu_set cpus;
	bool hide_kernel, hide_user;

	/* Unless it is 0, only what lies inside timed calls that took longer; see slow_calls.h. */
	uint64_t slower_than;
	bool is_of_other_calls; /* With that, what lies inside the calls that did not. */

	/* Unless it is NULL, the samples are the causes of these waits; see blame/blame.h. */
	struct blamed_waits *blame;

	bool hides_idle;      /* of waits: see query/idleness.h */
	bool only_stalls;     /* of waits: see wait_is_stall() */
	bool folds_kernel;    /* a stack ends in its innermost user frame, if it has one */
	bool folds_libraries; /* likewise in the program's own code; see query/own_code.h */
	bool is_native;	      /* stacks are as the machine had them, with no interpreter's frames */
	text_vector thread_pools; /* patterns that stand for comms; see query/thread_pools.h */

	/* These hide rows, and leave the shares of the others as they were unless @relative. */
	text_vector comms, dsos, symbols;
	bool hide_unresolved;
	bool relative;
};

/* Which waits are to be charged to their causes. */
struct blamed_waits {
	struct filter waiters; /* It has no blame of its own. */
	char *name;	       /* This is a function or a glob; for a row, it is only a caption. */
	/* For a row, these are its keys and its row_identity(). Otherwise they are 0. */
	uint32_t keys;
	uint64_t identity;
	bool includes_callees; /* The waits below the row count too. */
};

/* Gives @filter, which has no blame, a copy of @blame. */
MUST_CHECK struct error *filter_set_blame(struct filter *filter, const struct blamed_waits *blame);
void filter_deinit(struct filter *filter);
MUST_CHECK struct error *filter_copy(struct filter *to, const struct filter *from);
bool filters_match(const struct filter *a, const struct filter *b);
/* Copies the name. */
MUST_CHECK struct error *filter_zoom_in(struct filter *filter, enum sort_key key, int32_t id,
					const char *name);
void filter_zoom_out(struct filter *filter);

static inline bool filter_folds_stacks(const struct filter *filter)
{
	return filter->folds_kernel || filter->folds_libraries;
}

static inline bool filter_changes_stacks(const struct filter *filter)
{
	return filter->is_native || filter_folds_stacks(filter);
}

/* For causes, gives the filter that their waits have passed. Otherwise it gives @filter itself. */
static inline const struct filter *filter_before_blame(const struct filter *filter)
{
	return filter->blame ? &filter->blame->waiters : filter;
}

bool filter_looks_at_frames(const struct filter *filter);
/* The first goes by the filters on processes alone. */
bool process_is_out(const struct filter *filter, const struct comm *comm);
bool task_is_out(const struct filter *filter, const struct comm *comm);

/* Events of different files are the same if they have the same name, in the same order. */
struct event_choice {
	const struct event *event;
	uint32_t namesakes_before;
};

typedef VECTOR(struct event_choice) event_choices;

/* Waits and CPU time together. In a session, it has the position of the waits. */
extern const struct event wall_event;

/* The first session's events in their positions, then those that only later sessions have. */
MUST_CHECK struct error *events_of_sessions(struct session *const *sessions, size_t count,
					    event_choices *events);
/* The event's position in @session, or UINT32_MAX. */
uint32_t event_position_in(const struct session *session, struct event_choice choice);
/* The first whose samples stand for CPU time, or UINT32_MAX. */
uint32_t cpu_event_of(const struct session *session);
bool event_has_samples(struct session *const *sessions, size_t count, struct event_choice choice);

struct query {
	struct session *const *sessions; /* of one workspace */
	size_t session_count;
	struct event_choice event;
	struct time_range range; /* counted from each session's origin */
	const struct filter *filter;
	uint32_t keys;	      /* KEY_BITs */
	const char *text;     /* unless NULL, only samples for which some key's value contains it */
	bool text_in_callers; /* or for which a caller's does */
	bool is_continued; /* It begins where the same question ended last; see SELECT_CONTINUED. */
	bool ends_in_calls; /* in the tree of calls, each wait has its system call below it */
	bool inlines;	    /* inlined functions are frames of their own */
	bool by_name; /* static functions of one name are one; always so for several sessions */
};

static inline bool query_is_of_causes(const struct query *query)
{
	return query->filter->blame && event_has_waits(query->event.event);
}

bool query_needs_symbols(const struct query *query);
