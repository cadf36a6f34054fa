/* Who waits, in what way, and where in the code. */
#pragma once

#include "session/session.h"

/*
 * Resolves the stack of @record, and gives the caller a site to release. The stack that is shown
 * ends in the program's own function, since all waits end in the same few of the C library and the
 * kernel.
 */
MUST_CHECK struct error *wait_site_of(struct session *session, const struct record *record,
				      struct thread *thread, uint32_t event,
				      const struct wait_facts *facts, struct span_site *site);
/* The same, and tells how its process should be sampled. */
MUST_CHECK struct error *wait_site_with_outcome(struct session *session,
						const struct record *record, struct thread *thread,
						uint32_t event, const struct wait_facts *facts,
						struct span_site *site,
						struct chain_outcome *outcome);
/* Gives @site other facts, such as the waker. After a failure it is as it was. */
MUST_CHECK struct error *wait_site_set_facts(struct session *session, struct span_site *site,
					     const struct wait_facts *facts);
