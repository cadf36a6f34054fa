/* What a futex belongs to: a lock that has a name in some binary, or the scheduler of Go. */
#pragma once

#include "machine/machine.h"
#include "record/wait.h"

/* What has been learnt from binaries. All zeroes is empty. */
struct futex_names {
	struct map binaries; /* These are by serial. */
};

void futex_names_deinit(struct futex_names *names);
/* For a wait on a futex, appends its name to @resource, or makes its kind idle. */
MUST_CHECK struct error *describe_futex(struct futex_names *names, const struct thread *thread,
					const struct blocking_call *call, struct wait_facts *facts,
					struct buffer *resource);
