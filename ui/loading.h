/*
 * Keeps the session of an archive in step with the window. What the window needs is loaded into a
 * second session, between keys, and the rows of the last window stay until that takes its place.
 */
#pragma once

#include "ui/scope.h"

/* All zeroes is ready. */
struct loading {
	struct session *next; /* It is NULL unless one is being loaded. */
	/*
	 * The scope's session holds these. The baseline is empty if it does not hold the scope's.
	 */
	struct window window;
	struct time_range baseline;
	bool has_failed; /* It is not tried again until the view changes. */
	struct source_view failed_view;
};

void loading_deinit(struct loading *loading);

/* What the scope needs. Unless it @follows, what the archive has gained is ignored. */
struct source_view scope_view(const struct scope *scope, bool follows);
/* Begins, changes or gives up the loading as @view asks, and works on it until @deadline. */
MUST_CHECK struct error *loading_update(struct loading *loading, struct scope *scope,
					const struct source_view *view, uint64_t deadline);

/* Whether the next update has work that needs no worker. */
static inline bool loading_is_busy(const struct loading *loading)
{
	return loading->next && source_progress(loading->next).is_loading &&
	       !source_progress(loading->next).is_waiting;
}

static inline bool loading_is_done(const struct loading *loading)
{
	return loading->next && !source_progress(loading->next).is_loading;
}

/* Once it is done: replaces the session, to which only the scope may refer. */
MUST_CHECK struct error *loading_finish(struct loading *loading, struct scope *scope);
