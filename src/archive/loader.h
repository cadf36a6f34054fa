/* Reads segments into a session, whose times are then those of the wall clock. */
#pragma once

#include "archive/thinning.h"

struct loader {
	struct session *session;
	struct host host;
	struct thinning thinning;
	uint64_t last_run;
	VECTOR(uint64_t) clock_offsets; /* how far the wall clock was ahead of each recorder's */
	struct map named; /* the binaries, which are held so that their saved names stay */
	struct map names; /* the hashes of those, as each segment repeats the ones that it needs */
	struct buffer items; /* of the sample at hand, if some of its own are left out */
};

/* Begins the new @session. The loader must not move, and must last as long as that is queried. */
MUST_CHECK struct error *loader_init(struct loader *loader, struct session *session,
				     struct thinning thinning);
/* All zeroes is safe to deinit too. */
void loader_deinit(struct loader *loader);

/* Adds only the events and the host of a segment. */
MUST_CHECK struct error *loader_add_head(struct loader *loader, struct cursor file);
/* Fails at damage, but keeps what is before that, and sets @sound_until to the end of it. */
MUST_CHECK struct error *loader_add_segment(struct loader *loader, struct cursor file,
					    uint64_t *sound_until);
