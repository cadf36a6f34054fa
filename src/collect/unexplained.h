/*
 * Compares how much each process has grown with what its sampled pages or blocks explain. The rest
 * becomes spans that have a note in place of a stack, and beside pages so does the growth of its
 * mapped files.
 */
#pragma once

#include "collect/allocations.h"

/* All zeroes is empty. */
struct unexplained {
	struct map accounts; /* by the serial of the process */
	uint64_t last_serial, measured_at;
};

void unexplained_deinit(struct unexplained *unexplained);
/* Says that the process may have grown. Its first reading is what it is compared with. */
MUST_CHECK struct error *unexplained_note_active(struct unexplained *unexplained,
						 struct thread *thread);
MUST_CHECK struct error *unexplained_poll(struct unexplained *unexplained,
					  const struct allocations *all, uint64_t now);
/* What is unexplained until then stays so. It can begin again afterwards. */
MUST_CHECK struct error *unexplained_finish(struct unexplained *unexplained,
					    const struct allocations *all, uint64_t now);
