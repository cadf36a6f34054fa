/* Copies into an extract what samples have in common beside their task and their stack. */
#pragma once

#include "export/extract.h"
#include "session/session.h"

/* The first three are the caller's to set, and the rest start as zeroes. */
struct context_copier {
	struct extract *extract;
	const struct session *session;
	bool copies_cmdlines;
	struct map positions; /* + 1, by the id of the history's context */
	struct map by_hash;   /* the same, by what they hold */
};

void context_copier_deinit(struct context_copier *copier);
MUST_CHECK struct error *context_copier_add(struct context_copier *copier, uint32_t id,
					    uint32_t *position);
