/*
 * Who ends a wait is known only once it has ended, and by then the first pieces of a long one are
 * sealed or saved. This finds for those pieces the later context that names their waker.
 */
#pragma once

#include "session/session.h"

/* The part of a wait that was kept before its waker was known. */
struct early_part {
	uint64_t thread;	 /* its address */
	struct time_range times; /* from the session's origin */
	uint32_t context;	 /* of the rest of the wait; held */
};

/* All zeroes is empty. */
struct late_wakers {
	VECTOR(struct early_part) parts; /* by thread, then by time */
	struct sample piece;		 /* see late_wakers_apply() */
};

/* For the waits in @range, which may end after it. Replaces what was found before. */
MUST_CHECK struct error *late_wakers_find(struct late_wakers *wakers, struct session *session,
					  struct time_range range);
void late_wakers_clear(struct late_wakers *wakers, struct history *history);
/* @sample itself, or a copy that has its waker and lasts until the next call. */
const struct sample *late_wakers_apply(struct late_wakers *wakers, const struct history *history,
				       const struct sample *sample, uint64_t time);
