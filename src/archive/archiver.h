/* Writes a live session into an archive. The disk is a worker's affair, so it never holds up
 * sampling. */
#pragma once

#include "archive/folder.h"
#include "base/units.h"
#include "session/session.h"

#define ARCHIVE_FREQUENCY 99

struct archiver;

struct archive_tally {
	uint64_t archived;	 /* samples that are on the disk */
	uint64_t lost;		 /* samples that never got there */
	struct sentence failure; /* why the last of those did not; "" if nothing has failed */
};

/* Takes over @folder, even when it fails. The session must have fixed events and no budget. */
MUST_CHECK struct error *archiver_new(struct session *session, struct folder *folder,
				      struct archiver **archiver);
/* Accepts NULL. */
void archiver_free(struct archiver *archiver);

/* Takes the slices that have been sealed, when that is due. Trouble with the disk becomes a note.
 */
MUST_CHECK struct error *archiver_advance(struct archiver *archiver, text_vector *notes);
/* The slices before this, by the records' clock, may be evicted. */
uint64_t archiver_done_until(const struct archiver *archiver);
/* After the session has ended: writes the rest, and waits for it. The tally tells of failures. */
MUST_CHECK struct error *archiver_finish(struct archiver *archiver, text_vector *notes);
const struct archive_tally *archiver_tally(const struct archiver *archiver);
