/*
 * What the user has asked to see. Actions change this and nothing else; the loop then puts it to
 * the standing query, which works out what that means for the answer.
 */
#pragma once

#include "query/standing.h"
#include "source/operations.h"

enum strip_content { STRIP_OF_VIEW, STRIP_OF_CPU, STRIP_OF_WAITS, STRIP_OF_MEMORY };

struct scope {
	struct workspace *workspace;
	event_choices events;
	size_t event;
	struct window window; /* its range is that of the answer on screen */
	struct filter filter;
	bool inlines;

	struct time_range baseline; /* empty without one */
	bool baseline_is_implied;   /* not marked by the user, so it lasts for one comparison */
	struct time_range baseline_is_for; /* the window that implied it */
	bool is_comparing;
	enum strip_content strip;
	/* An archive is being loaded for the above, and the answer is still that of before. */
	bool is_loading;
	struct source_progress progress;

	struct time_range
		last_spike; /* while the window is on it, the next is sought at this grain */
	uint64_t spike_grain;

	/* These are about rows, and change no share. */
	struct sort_keys keys;
	bool pools_threads;	  /* The threads of a pool share their rows. */
	text_vector thread_pools; /* These outlast the filter, which a detour replaces. */
	uint64_t pools_are_for;	  /* a hash of what they were found in */
	unsigned columns;	  /* enum column */
	size_t max_rows;
	double percent_limit;
	char text_filter[MAX_QUESTION_TEXT], search[MAX_QUESTION_TEXT];
	size_t zooms_under_filter; /* so that Esc undoes things in the order they were done */
};

void scope_deinit(struct scope *scope);

static inline struct session *scope_session(const struct scope *scope)
{
	return scope->workspace->sessions.items[0];
}

static inline const struct event *scope_event(const struct scope *scope)
{
	return scope->events.items[scope->event].event;
}

static inline bool scope_has_several_files(const struct scope *scope)
{
	return scope->workspace->sessions.count > 1;
}

static inline bool scope_is_sampling(const struct scope *scope)
{
	return session_is_growing(scope_session(scope));
}

/* Tells whether the session holds only what is in view, as that of an archive does. */
static inline bool scope_seeks(const struct scope *scope)
{
	return !scope_has_several_files(scope) && source_seeks(scope_session(scope));
}

static inline bool scope_has_baseline(const struct scope *scope)
{
	return time_range_length(scope->baseline);
}

/* What is still held of each moment says less than how the whole has grown. */
static inline enum strip_content scope_strip(const struct scope *scope)
{
	return !scope->strip && event_has_bytes(scope_event(scope)) ? STRIP_OF_MEMORY
								    : scope->strip;
}

/* Slow calls are compared with the others, unless the user has marked a time to compare with. */
static inline bool scope_compares_calls(const struct scope *scope)
{
	return scope->is_comparing && scope->filter.slower_than &&
	       (!scope_has_baseline(scope) || scope->baseline_is_implied);
}

/* Takes in the events that a live session has added. An interpreter's stacks are shown once they
 * come. */
MUST_CHECK struct error *scope_update_events(struct scope *scope);
/* Gives the filter the thread pools that there are by now. It is cheap to call at any time. */
MUST_CHECK struct error *scope_update_pools(struct scope *scope);
bool scope_has_unit(const struct scope *scope, enum event_unit unit);
/* Turns to the first event of that unit, if there is one. */
bool scope_show_unit(struct scope *scope, enum event_unit unit);
bool scope_event_has_samples(const struct scope *scope, size_t event);
/* All the time that there is. */
struct time_range scope_history(const struct scope *scope);
/* How much of @range was recorded and has not been evicted. */
uint64_t scope_coverage(const struct scope *scope, struct time_range range);
/* A time on the axis, with its day if the history is long: by the clock if the recordings have one,
 * else as seconds. */
struct label scope_time_label(const struct scope *scope, uint64_t time, bool with_tenths);
