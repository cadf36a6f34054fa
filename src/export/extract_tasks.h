/* Copies the tasks of one session into an extract. */
#pragma once

#include "export/extract.h"
#include "session/session.h"

struct task_copier {
	struct extract *extract;
	const struct session *session;
	uint32_t host;
	struct map threads, comms; /* positions + 1, by serial */
	VECTOR(const struct comm *) sampled;
};

static inline struct task_copier task_copier_for(struct extract *extract,
						 const struct session *session, uint32_t host)
{
	return (struct task_copier){ .extract = extract, .session = session, .host = host };
}

void task_copier_deinit(struct task_copier *copier);
/* The comm must live until task_copier_finish(). */
MUST_CHECK struct error *task_copier_add(struct task_copier *copier, const struct comm *comm,
					 uint32_t *position);
/* Finds the exec behind each comm. */
MUST_CHECK struct error *task_copier_finish(struct task_copier *copier);
