/* What blame comes to: the causes as spans, with their chains, and with notes where it had to stop.
 */
#pragma once

#include "base/table.h"
#include "history/notes.h"
#include "query/own_code.h"
#include "session/session.h"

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
