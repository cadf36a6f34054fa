/*
 * Where the samples of a session go: a file, an archive or a server. A sink takes slices once they
 * are sealed, and never makes the loop wait. These functions are for the session's thread.
 */
#pragma once

#include "base/units.h"
#include "session/session.h"

struct sink;

/* What the user is told when a sink has ended. The text may be empty. */
struct sink_report {
	struct sentence text;
	bool is_failure;
};

/* A sink need not have begin() or report(). */
struct sink_ops {
	/* Names that are still loading after so long are left out. */
	uint64_t name_timeout;
	/* Does a bounded amount of work, and sets the fields that tell when to call it again. */
	struct error *(*advance)(struct sink *sink, uint64_t now);
	struct error *(*begin)(struct sink *sink);
	struct sink_report (*report)(struct sink *sink);
	void (*free)(struct sink *sink);
};

/* The first member of each sink's own state. */
struct sink {
	const struct sink_ops *ops;
	struct session *session;
	text_vector *notes;  /* Trouble that the sink gets over is told here. */
	uint64_t done_until; /* The slices before this, by the records' clock, may be evicted. */
	bool is_ending;	     /* Nothing more will be sealed for it. */
	bool is_done;	     /* It has ended, and all of it has been written. */

	/* It advances when slices are sealed and when a job ends; and beyond that, at these. */
	uint64_t deadline;
	int awaited_fd; /* It waits for room in this, or it is -1. */

	uint64_t names_due; /* This is 0 unless it is waiting for names. */
	struct job job;
	struct error *(*work)(struct sink *sink); /* This is NULL unless a worker has the sink. */
	struct error *work_error;		  /* It is the sink's to take. */
};

/* Attaches a new sink to a session, whose whole history it then takes. */
MUST_CHECK struct error *sink_begin(struct sink *sink, struct session *session, text_vector *notes);
/* @now is clock_now(). After a failure, the sink can only be asked for its report, and freed. */
MUST_CHECK struct error *sink_advance(struct sink *sink, uint64_t now);
/* Call this once the session has ended. It advances the sink until that is done. */
MUST_CHECK struct error *sink_finish(struct sink *sink);
struct sink_report sink_report(struct sink *sink);
/* Waits for the sink's work, if a worker has that. Accepts NULL. */
void sink_free(struct sink *sink);

/* The rest is for the sinks themselves. */

/* Has a worker run @work. Until sink->work is NULL again, what @work uses must not be touched. */
void sink_offload(struct sink *sink, struct error *(*work)(struct sink *sink));
/*
 * Tells whether to wait longer for names, and if so sets the deadline. It returns false once the
 * timeout has passed, since a binary on a file system that hangs may never load.
 */
bool sink_awaits_names(struct sink *sink, bool lacks_names, uint64_t now);
/* From done_until on, as a range of the history. */
struct time_range sink_unwritten_range(const struct sink *sink);
slice_vector sink_unwritten_slices(const struct sink *sink);
