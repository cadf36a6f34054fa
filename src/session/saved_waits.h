/*
 * From the samples of the event offcpu-time, as ptop or any version of perf writes them, to spans.
 * A recorder writes a long wait in pieces as it goes on, and only the last piece names the waker.
 * So the pieces of each thread are held back until its wait ends.
 */
#pragma once

#include "record/wait_item.h"
#include "session/session.h"

/* What such a sample says of its wait, and when that was. */
struct wait_item read_saved_wait(const struct record *record, struct time_range *times);

/* Whether such a sample, whose piece begins at @from, goes on with a wait that was wanted. */
bool continues_held_wait(const struct session *session, const struct record *record, uint64_t from);

MUST_CHECK struct error *add_saved_wait(struct session *session, const struct record *record,
					bool is_wanted);
/*
 * The same for a piece that has its site already. One without a context is not wanted, and only
 * tells how the earlier pieces ended.
 */
MUST_CHECK struct error *add_wait_piece(struct session *session, const struct thread *thread,
					const struct span *piece, const struct wait_item *wait);
/* Adds the waits that are still held back, as unfinished ones. */
MUST_CHECK struct error *finish_saved_waits(struct session *session);
/* Forgets them instead. */
void drop_saved_waits(struct session *session);
