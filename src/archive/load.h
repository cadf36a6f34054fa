/*
 * Follows a plan. Workers read the files, unpack sums and make those that are missing, a few pieces
 * ahead. The session's thread takes in what they hand back, in steps of a few milliseconds.
 */
#pragma once

#include "archive/plan.h"
#include "archive/sample_reader.h"

struct load {
	const struct archive *archive;
	struct plan plan;
	struct loader loader;
	struct sample_reader samples;
	struct sums_reader sums;
	size_t next;	 /* the piece that is being read, or is due */
	bool is_reading; /* One of the readers has that open. */
	atomic_bool is_cancelled;
	uint64_t read, size; /* the bytes of the segments */
};

/*
 * Begins the new @session, and takes over @plan. The load must not move, and must last as long as
 * the session. The archive must not change until a step is done.
 */
MUST_CHECK struct error *load_init(struct load *load, struct session *session,
				   const struct archive *archive, struct plan *plan);
/* Lets go of the session's tasks, and of the files. No job of a worker may be left. */
void load_let_go(struct load *load);
/* All zeroes is safe for both. */
void load_deinit(struct load *load);

/* A segment that fails becomes a note of the session, and a gap from there on. */
MUST_CHECK struct error *load_step(struct load *load, bool *is_done);
/* Whether the next step depends on a worker. */
bool load_is_waiting(const struct load *load);
