/* Streams every sample of a live session to a file, and keeps only the names of what they hit. */
#pragma once

#include "base/output.h"
#include "base/spool.h"
#include "save/dump.h"

/* While a pipe's reader is this far behind, new samples are counted as lost. */
#define MAX_RECORDER_BACKLOG (64 * MIB)

struct recorder {
	struct output *output;
	struct spool spool; /* closed unless the output is a stream */
	struct dump dump;
	bool stores_binaries; /* in the cache on disk */
	uint64_t done_until;  /* the slices before this may be evicted */
	uint64_t dropped;     /* samples that the file has not yet been told of */
};

/* The session must have fixed events and no budget. Needs recorder_deinit() even when it fails. */
MUST_CHECK struct error *recorder_init(struct recorder *recorder, struct session *session,
				       struct output *output, bool stores_binaries);
void recorder_deinit(struct recorder *recorder);

/* Writes the slices that have been sealed. It never waits for a reader. */
MUST_CHECK struct error *recorder_write(struct recorder *recorder);
/* After the session has ended: waits for the names and the reader, and gives the file its name. */
MUST_CHECK struct error *recorder_finish(struct recorder *recorder);
