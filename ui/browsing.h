/* An archive on screen. The session holds only what is in view, and is replaced as the view moves.
 */
#pragma once

#include "archive/loader.h"
#include "ui/scope.h"

/* All zeroes is none. */
struct browsing {
	struct archive *archive;
	struct timeline timeline; /* of the whole */
	struct time_range loaded[LOADED_RANGES];
	struct window window; /* that they were loaded for */
	uint64_t loaded_end, refresh_at;
};

/* The workspace's one session must be of @archive. */
MUST_CHECK struct error *browsing_begin(struct browsing *browsing, struct archive *archive);
void browsing_deinit(struct browsing *browsing);

/* Looks for what the recorder has added, if that is due. */
MUST_CHECK struct error *browsing_follow(struct browsing *browsing, struct scope *scope);
/* Whether the session will do for the scope's window and baseline. */
bool browsing_is_loaded(const struct browsing *browsing, const struct scope *scope);
/* Replaces the session, to which nothing but the scope may refer. After a failure the old one
 * stays. */
MUST_CHECK struct error *browsing_load(struct browsing *browsing, struct scope *scope);
