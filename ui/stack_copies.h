/* Turning DWARF stacks on for a process, and suggesting it. The session must be sampling. */
#pragma once

#include "query/query.h"
#include "ui/message.h"

/* All zeroes before the first. */
struct stack_hints {
	uint64_t last_process; /* by its serial */
	uint64_t next_time;
};

MUST_CHECK struct error *start_stack_copies(struct session *session, const struct zoom *subject,
					    struct message *message);
void hint_at_broken_stacks(struct stack_hints *hints, const struct session *session,
			   struct message *message);
