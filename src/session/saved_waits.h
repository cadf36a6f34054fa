/*
 * From the samples of the event offcpu-time, as ptop or any version of perf writes them, to spans.
 * A recorder writes a long wait in pieces as it goes on, and only the last piece names the waker.
 * So the pieces of each thread are held back until its wait ends.
 */
#pragma once

#include "session/session.h"

/* When the wait of such a sample was. */
struct time_range saved_wait_times(const struct record *record);

MUST_CHECK struct error *add_saved_wait(struct session *session, const struct record *record,
					const struct thinned *thinned);
/* Adds the waits that are still held back, as unfinished ones. */
MUST_CHECK struct error *finish_saved_waits(struct session *session);
/* Forgets them instead. */
void drop_saved_waits(struct session *session);
