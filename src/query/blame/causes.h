/* What blame comes to: the causes as spans, with their chains, and with notes where it had to stop.
 */
#pragma once

#include "base/table.h"
#include "query/own_code.h"
#include "session/session.h"

/* This is the version of a FRAME_NOTE. */
enum note {
	NO_NOTE,
	NOTE_QUOTA,
	NOTE_STEAL,
	NOTE_IDLE_CPU,
	NOTE_OTHERS_RAN,
	NOTE_DEADLOCK,
	NOTE_OUTSIDE, /* The frame's offset is the pid. */
	NOTE_OTHER_NAMESPACE,
	NOTE_NOT_SAMPLED,
	NOTE_EXITED,
	NOTE_WHICH_THREAD,
	NOTE_NOT_ENDED,
	NOTE_NO_HOLDER,
	NOTE_NO_WAKER,
	NOTE_SIGNAL,
	NOTE_TOO_LONG,
	NOTE_THINNED,
	NOTE_SYSTEM_CALL, /* It is in no stack; see scan_add_call_site(). */
	NOTES
};

/* These are for a FRAME_NOTE: what stands in place of a function's name, and what that means. */
struct sentence note_name(const struct frame_key *frame);
const char *note_explanation(const struct frame_key *frame);

/* A chain is the number of the waits that have led to a cause. This one has none. */
#define EMPTY_CHAIN 0

struct causes {
	struct session *session;
	uint32_t event;
	struct own_code
		*own_code; /* Unless it is NULL, a chain names the program's own functions. */
	span_vector spans;
	double sum;	      /* This is of all amounts so far. */
	uint64_t rounded_sum; /* This is of the spans' values. */
	bool lacks_names;     /* A chain has a function whose name is still loading. */

	struct table links;
	struct table sites; /* It holds them. */
	struct map
		unlisted_comms; /* It holds those of threads that the history lacks, by a hash. */
};

/* It needs causes_deinit() even when it fails. */
MUST_CHECK struct error *causes_init(struct causes *causes, struct session *session,
				     uint32_t event);
void causes_deinit(struct causes *causes);

/* Makes @chain longer by @wait. Those who wait in one place, as in a queue, are one link. */
MUST_CHECK struct error *chain_add_wait(struct causes *causes, uint32_t *chain,
					const struct span *wait);
/* The same, but the link is of that one thread, and names it. */
MUST_CHECK struct error *chain_add_thread(struct causes *causes, uint32_t *chain,
					  const struct span *wait);
uint32_t chain_without_last(const struct causes *causes, uint32_t chain);

/* Some nanoseconds of the waiters. */
struct charge {
	uint32_t chain;
	struct time_range times;
	double amount;
};

/* Charges a sample or a wait. A note becomes the innermost frame of its stack. */
MUST_CHECK struct error *charge_site(struct causes *causes, struct charge charge,
				     struct span_site site, enum note note);
/* Charges a thread without a stack. @comm is NULL if the history does not have the thread. */
MUST_CHECK struct error *charge_thread(struct causes *causes, struct charge charge,
				       const struct comm *comm, const struct other_thread *thread,
				       enum note note);
