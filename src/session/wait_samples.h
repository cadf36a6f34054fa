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
