/* What only ptop reads, after the last section of a file. docs/file-format.md has the layout. */
#pragma once

#include "perfdata/description.h"

#define TRAILER_MAGIC "PTOPTAIL"
#define TRAILER_VERSION 1
/* The magic, the version and the size of the body. */
#define TRAILER_HEAD_SIZE (MAGIC_SIZE + 4 + 8)
/* The checksum, the size of the whole trailer and the magic. */
#define TRAILER_FOOT_SIZE (4 + 8 + MAGIC_SIZE)

enum trailer_section {
	TRAILER_SCOPE = 1,
	TRAILER_COUNTERS = 2,
	TRAILER_BINARY = 3,
	TRAILER_LOSSES = 4,
	TRAILER_GAP = 5,
	TRAILER_THINNED = 6,
	TRAILER_CLOCK_STEP = 7,
	TRAILER_WAITS = 8,
	TRAILER_SHOWN_EVENT = 9,
	TRAILER_PAUSE = 10,
};

#define TRAILER_COUNTS_TASKS 1
#define TRAILER_OF_CGROUP 2

/* Appends a whole trailer. */
void trailer_encode(struct buffer *out, const struct recording *recording,
		    const struct contents *contents);
/* Puts the head and the foot around a body. */
void trailer_wrap(struct buffer *out, const void *body, size_t size);

/*
 * Looks for a trailer at @offset, and then at the end of the file. One that is damaged is ignored
 * whole, with a note; there is a note too if the header promised one and there is none.
 */
MUST_CHECK struct error *trailer_read(const struct input *input, uint64_t offset, bool is_promised,
				      struct description *description);
/* Takes all that @body says, or if it is malformed, nothing. */
MUST_CHECK struct error *trailer_decode(struct cursor *body, struct recording *recording,
					struct contents *contents);
