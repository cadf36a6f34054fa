/* Who has allocated pages or a block, and where in the code. Each gives a site to release. */
#pragma once

#include "record/span_items.h"
#include "session/session.h"

/* @record was taken live in the kernel's page allocator, or where an allocator returns. */
MUST_CHECK struct error *live_allocation_site_of(struct session *session,
						 const struct record *record, struct thread *thread,
						 struct span_site *site,
						 struct chain_outcome *outcome);
/* The stack of a saved sample is taken as it is. */
MUST_CHECK struct error *saved_site_of(struct session *session, const struct record *record,
				       struct thread *thread, struct span_site *site);
/* Memory that no stack is charged with has a note in its place. */
MUST_CHECK struct error *note_site_of(struct session *session, const struct record *record,
				      struct thread *thread, enum allocation_origin origin,
				      struct span_site *site);

/* Tells which of those @site is. */
enum allocation_origin origin_of_site(const struct history *history, struct span_site site);
