/* Streams every sample of a live session to a file, in constant memory. */
#pragma once

#include "base/output.h"
#include "session/transcript.h"

struct recorder {
	struct output *output;
	struct transcript transcript;
};

/* The session must have no budget. Needs recorder_deinit() even when it fails. */
MUST_CHECK struct error *recorder_init(struct recorder *recorder, struct session *session,
				       struct output *output);
void recorder_deinit(struct recorder *recorder);

/* Writes the slices that have been sealed, and evicts them. */
MUST_CHECK struct error *recorder_write(struct recorder *recorder);
/* After the session has ended: waits for the names, and gives the file its own. */
MUST_CHECK struct error *recorder_finish(struct recorder *recorder, bool store_binaries);
