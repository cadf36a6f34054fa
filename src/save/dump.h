/*
 * What a file and a segment of an archive are both made of. Selections go in. Their records come
 * out through a listener, and their names, counter readings and losses gather in the contents.
 * The steps marked "any thread" touch nothing that the session's thread changes.
 */
#pragma once

#include "save/names.h"
#include "save/replay.h"
#include "session/session.h"

/* A selection needs these flags, and SELECT_CONTINUED too if it is one of several. */
#define DUMP_SELECTION SELECT_ALL_SPANS

struct dump {
	struct session *session;
	struct replay replay;
	struct contents contents;
	struct counter_value *totals;
	uint64_t reading_length; /* shorter ones are merged, to bound a long recording's memory */
	struct name_index names;
	bool stores_binaries; /* in the cache on disk; the caller may set this */
};

/* Any thread. Needs dump_deinit() even when it fails; all zeroes is safe to deinit too. */
MUST_CHECK struct error *dump_init(struct dump *dump, struct session *session,
				   const struct recording *recording, replay_listener *listener,
				   void *context);
void dump_deinit(struct dump *dump);

/*
 * Any thread. A selection is added by these three, with its slices in order. To stop before its
 * last slice, end with a second selection of just the slices that were added, and keep the first
 * until then.
 */
MUST_CHECK struct error *dump_begin_selection(struct dump *dump, const struct selection *selection);
MUST_CHECK struct error *dump_add_slice(struct dump *dump, const struct selection *selection,
					size_t index);
MUST_CHECK struct error *dump_end_selection(struct dump *dump, const struct selection *selection);

/*
 * Lets the slices that were added be evicted, by holding the binaries that they hit. Those that
 * nothing runs any more are named, and let go.
 */
MUST_CHECK struct error *dump_detach(struct dump *dump);
/* Adds the names that are known, and tells whether more are loading. Call it again for those. */
MUST_CHECK struct error *dump_add_names(struct dump *dump, bool *lacks_names);
/* Empties the contents once they have been written. No name is added to them a second time. */
void dump_clear_contents(struct dump *dump);
/* Starts copying the binaries that have been named into the cache on disk. */
void dump_store_binaries(struct dump *dump);
