/* Turns hits into the names and build-ids that a file carries. For the session's thread. */
#pragma once

#include "perfdata/contents.h"
#include "save/hits.h"

/* What has gone into the contents, so that a binary can be added again. All zeroes is empty. */
struct name_index {
	struct map positions; /* + 1, of the binaries in the contents, by the hash of an identity */
	struct map added;     /* the hashes of all binaries and names so far */
};

void name_index_deinit(struct name_index *index);
/*
 * Adds the names that are known, and starts loading the others, whose hits it leaves in @hits.
 * @is_new tells whether the binary is added for the first time.
 */
MUST_CHECK struct error *names_add(struct contents *contents, struct name_index *index,
				   struct binary_hits *hits, bool *is_new);
/* Call once, after the last binary. */
MUST_CHECK struct error *names_add_build_ids(struct contents *contents);
