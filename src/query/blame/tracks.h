/*
 * The waits and samples of a range, sorted for following: a track holds those of one thread, CPU,
 * process or lock in time order. The tracks pin all that they refer to.
 */
#pragma once

#include "base/table.h"
#include "history/selection.h"
#include "session/session.h"

struct tracked_wait {
	const struct span *span;
	/*
	 * A wait that times out or is interrupted is often begun again at once. This is the last of
	 * such a series, whose end is the one that counts. It may be the wait itself.
	 */
	const struct span *last_try;
};

struct tracked_sample {
	uint32_t slice, index;
};

enum track_kind { TRACK_OF_THREAD, TRACK_OF_CPU, TRACK_OF_PROCESS, TRACK_OF_LOCK, TRACK_KINDS };

struct track {
	uint64_t key;
	/* They are by their ends. A lock has only those that a thread has ended. */
	VECTOR(struct tracked_wait) waits;
	VECTOR(struct tracked_sample) samples;
	const struct comm *comm; /* A thread has at least this. */
	bool is_of_several;	 /* Its tid has been used again. */
};

struct tracks {
	struct session *session;
	struct selection selection;
	uint32_t wait_event, cpu_event;
	struct table tables[TRACK_KINDS];
	bool has_samples[TRACK_KINDS];
};

/* It needs tracks_deinit() even when it fails. All zeroes is safe to deinit too. */
MUST_CHECK struct error *tracks_init(struct tracks *tracks, struct session *session,
				     uint32_t wait_event, struct time_range range);
void tracks_deinit(struct tracks *tracks);

/* Tracks have samples only after this, and adding them moves the tracks of that kind. */
MUST_CHECK struct error *tracks_add_samples(struct tracks *tracks, enum track_kind kind);
/* Gives NULL if there is nothing on it. */
const struct track *track_of(const struct tracks *tracks, enum track_kind kind, uint64_t key);

static inline const struct context_key *context_of_wait(const struct tracks *tracks,
							const struct span *wait)
{
	return context_at(&tracks->session->history, wait->site.context);
}

static inline struct wait_facts facts_of_wait(const struct tracks *tracks, const struct span *wait)
{
	return session_wait_facts(tracks->session, wait->site);
}

/* The key of the lock's track, or 0 unless the wait is for a lock that one thread has at a time. */
uint64_t lock_of_wait(const struct tracks *tracks, const struct span *wait);

/* The position of the track's first wait that ends after @time. */
static inline size_t track_waits_until(const struct track *track, uint64_t time)
{
	return PARTITION_POINT(i, track->waits.count, track->waits.items[i].span->to <= time);
}

static inline struct entry track_sample(const struct tracks *tracks, const struct track *track,
					size_t position)
{
	struct tracked_sample sample = track->samples.items[position];

	return entry_of_sample(&tracks->session->history,
			       tracks->selection.slices.items[sample.slice], sample.index);
}

static inline size_t track_samples_before(const struct tracks *tracks, const struct track *track,
					  uint64_t time)
{
	return PARTITION_POINT(i, track->samples.count,
			       track_sample(tracks, track, i).times.from < time);
}
