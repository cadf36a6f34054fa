/* Who waits, in what way, and where in the code. */
#pragma once

#include "session/session.h"

/* Resolves the stack of @record, and gives the caller a site to release; see trim.h. */
MUST_CHECK struct error *wait_site_of(struct session *session, const struct record *record,
				      struct thread *thread, uint32_t event,
				      const struct wait_facts *facts, struct span_site *site);
/* The same for a live wait. It may correct @facts, and tells how the process should be sampled. */
MUST_CHECK struct error *live_wait_site_of(struct session *session, const struct record *record,
					   struct thread *thread, uint32_t event,
					   struct wait_facts *facts, struct span_site *site,
					   struct chain_outcome *outcome);
/* Gives @site other facts, such as the waker. After a failure it is as it was. */
MUST_CHECK struct error *wait_site_set_facts(struct session *session, struct span_site *site,
					     const struct wait_facts *facts);

/*
 * The futex of a condition holds a count in newer versions of glibc, which at times is the mark of
 * a contended lock. This corrects @facts by the stack of @site, as far as that has its names yet.
 */
MUST_CHECK struct error *recognize_condition(const struct history *history, struct span_site site,
					     struct wait_facts *facts);
