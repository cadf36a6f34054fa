/* Copies into an extract what samples have in common beside their task and their stack. */
#pragma once

#include "export/extract.h"
#include "session/session.h"

struct context_copier {
	struct extract *extract;
	const struct session *session;
	bool copies_cmdlines;
	struct map positions; /* + 1, by the id of the history's context */
	struct map by_hash;   /* the same, by what they hold */
};

static inline struct context_copier
context_copier_for(struct extract *extract, const struct session *session, bool copies_cmdlines)
{
	return (struct context_copier){ .extract = extract,
					.session = session,
					.copies_cmdlines = copies_cmdlines };
}

void context_copier_deinit(struct context_copier *copier);
MUST_CHECK struct error *context_copier_add(struct context_copier *copier, uint32_t id,
					    uint32_t *position);
