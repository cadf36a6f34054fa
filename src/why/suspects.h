/* Follows some waits to the program that most of them go back to, as the key u does. */
#pragma once

#include "history/notes.h"
#include "why/summary.h"

struct suspect {
	const struct string *program;
	enum note note; /* Unless it is NO_NOTE, the waits lead to no code. */
	const struct frame_key *leaf;
	struct summary summary;
};

/* All zeroes is empty. */
struct suspects {
	struct analysis *analysis;
	struct session *detail; /* Where there are only sums, this has the samples of a part. */
	struct filter filter;
	struct scan scan;
	VECTOR(struct suspect) list;
	struct time_range range; /* Of a long time, only a part is followed. */
	double total;
	/* These are the parts of that which go back to another process. */
	double busy; /* It ran, or was stalled itself. */
	double asleep_or_unseen;
	double polling;
	const i32_vector *waiters;

	/* These are of the suspect with the most time, which is NULL if there is none. */
	const struct suspect *main;
	struct hot_path path;
};

struct waiters {
	i32_vector pids;
	/* The first of these three that is there tells which of their waits count. */
	const char *resource;
	const char *function;
	enum wait_kind kind;
	struct time_range range;
	uint64_t peak; /* If not all of the range can be followed, the time around this is. */
};

/* @waiters must outlive it. It needs suspects_deinit() even when it fails. */
MUST_CHECK struct error *suspects_init(struct suspects *suspects, struct analysis *analysis,
				       const struct waiters *waiters);
void suspects_deinit(struct suspects *suspects);

bool suspects_name_a_program(const struct suspects *suspects);
/* Tells whether another process mostly waited for events of its own meanwhile. */
bool suspects_are_idle(const struct suspects *suspects);
/* Makes the cause the subject of @draft, if it is known. */
void suspects_fill_in(const struct suspects *suspects, struct draft *draft);
/* Adds sentences on the cause to the last finding. */
MUST_CHECK struct error *suspects_tell(const struct suspects *suspects, struct analysis *analysis,
				       const struct draft *draft);
