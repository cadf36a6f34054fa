/*
 * A perf.data in the making: slices go in, then the names of what they hit, then it is finished.
 * The steps marked "any thread" touch nothing that the session's thread changes.
 */
#pragma once

#include "session/replay.h"
#include "session/session.h"

struct transcript {
	struct session *session;
	struct perfdata_writer *writer;
	struct replay replay;
	struct contents contents;
	struct counter_value *totals;
	uint64_t reading_length; /* shorter readings are merged, to bound a long recording's memory
				  */
	uint32_t hits_held;
	VECTOR(struct binary *) binaries; /* that were hit */
};

/* Any thread. Needs transcript_deinit() even when it fails; all zeroes is safe to deinit too. */
MUST_CHECK struct error *transcript_begin(struct transcript *transcript, struct session *session,
					  int fd, const char *name, bool is_stream);
void transcript_deinit(struct transcript *transcript);

/* Any thread. The slices must be sealed, and pinned if this is a worker. */
MUST_CHECK struct error *transcript_add(struct transcript *transcript, const slice_vector *slices);
/* Keeps the binaries hit so far, so that the slices can go. */
void transcript_hold(struct transcript *transcript);
/* Looks up the names. Unless @ready, symbols are still loading: call it again later. */
MUST_CHECK struct error *transcript_name(struct transcript *transcript, bool *ready);
/* Any thread. @end is when the recording ended, if that was within the last slice. */
MUST_CHECK struct error *transcript_finish(struct transcript *transcript, uint64_t end);
/* Starts copying the binaries that were hit into the cache on disk. */
void transcript_store_binaries(struct transcript *transcript);
