/* Turns hits into the names and build-ids that a file carries. For the session's thread. */
#pragma once

#include "perfdata/contents.h"
#include "save/hits.h"

/* What has gone into the contents, so that a binary can be added again. All zeroes is empty. */
struct name_index {
	struct map binaries; /* by the hash of an identity: its position + 1 */
	struct map names;    /* by a hash of that position and a place */
};

void name_index_deinit(struct name_index *index);
/* Starts loading the symbols, and tells whether every hit has its name yet. */
MUST_CHECK struct error *names_are_ready(const struct binary_hits *hits, bool *ready);
/* The names must be ready. @is_new tells whether the contents lacked the binary. */
MUST_CHECK struct error *names_add(struct contents *contents, struct name_index *index,
				   const struct binary_hits *hits, bool *is_new);
/* Call once, after the last binary. */
MUST_CHECK struct error *names_add_build_ids(struct contents *contents);
