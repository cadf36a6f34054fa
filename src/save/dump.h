/*
 * A perf.data in the making: slices go in, then the names of what they hit, then it is finished.
 * The steps marked "any thread" touch nothing that the session's thread changes.
 */
#pragma once

#include "save/names.h"
#include "save/replay.h"
#include "session/session.h"

struct dump {
	struct session *session;
	struct perfdata_writer *writer;
	struct replay replay;
	struct contents contents;
	struct counter_value *totals;
	uint64_t reading_length; /* shorter ones are merged, to bound a long recording's memory */
	struct name_index names;
	VECTOR(struct binary *) unstored; /* named, and not yet offered to the cache on disk */
};

/* Any thread. Needs dump_deinit() even when it fails; all zeroes is safe to deinit too. */
MUST_CHECK struct error *dump_begin(struct dump *dump, struct session *session,
				    const struct recording *recording, int fd, const char *name,
				    bool is_stream);
/* The same, but the records go to @listener, and only the rest of the file to @fd. */
MUST_CHECK struct error *dump_begin_diverted(struct dump *dump, struct session *session, int fd,
					     replay_listener *listener, void *context);
void dump_deinit(struct dump *dump);

/* Any thread. The selection needs DUMP_SELECTION, and SELECT_CONTINUED if there will be others. */
#define DUMP_SELECTION (SELECT_WAITS | SELECT_RSS)
MUST_CHECK struct error *dump_add(struct dump *dump, const struct selection *selection);

/* Saves the names of the binaries that nothing runs any more, and lets those go. */
MUST_CHECK struct error *dump_retire_binaries(struct dump *dump, bool store_binaries);
/* Looks up the names. Unless @ready, symbols are still loading: call it again later. */
MUST_CHECK struct error *dump_name(struct dump *dump, bool *ready);
/* Any thread. @end is when the recording ended, if that was within the last slice. */
MUST_CHECK struct error *dump_finish(struct dump *dump, uint64_t end);
/* Starts copying the binaries that were hit into the cache on disk. */
void dump_store_binaries(struct dump *dump);
