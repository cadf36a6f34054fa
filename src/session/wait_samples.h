/* From the record of a wait to the history, live or from a file. */
#pragma once

#include "history/waits.h"
#include "session/session.h"

/* What is shown of the stack ends in the program's own function. The caller releases @site. */
MUST_CHECK struct error *wait_site_of(struct session *session, const struct record *record,
				      struct thread *thread, uint32_t event,
				      const struct wait_facts *facts, struct wait_site *site);
MUST_CHECK struct error *add_wait(struct session *session, const struct record *record,
				  struct thread *thread, uint32_t event,
				  const struct wait_facts *facts, struct time_range times);
/* A sample of the event offcpu-time, as ptop or any version of perf has written it. */
MUST_CHECK struct error *add_saved_wait(struct session *session, const struct record *record);
/* When the wait of such a sample was, and what is known of it. */
struct time_range saved_wait_times(const struct record *record, struct wait_facts *facts);
/* Adds @sum nanoseconds of waiting as a single sample at @time, instead of in pieces. */
MUST_CHECK struct error *add_wait_sum(struct session *session, const struct record *record,
				      struct thread *thread, const struct wait_facts *facts,
				      uint64_t time, uint64_t sum);
