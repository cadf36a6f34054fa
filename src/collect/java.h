/* Asks Java processes for the names of their compiled code, and again as they compile more. */
#pragma once

#include "session/session.h"

/* Start with all zeroes after the first two. */
struct java_names {
	struct session *session;
	bool asks_everyone; /* and not only those that the user has picked */
	struct map by_serial;
};

/* The workers must have finished their jobs. */
void java_names_deinit(struct java_names *names);
/* Fails if the process runs no Java. How the request went comes as a note of the session. */
MUST_CHECK struct error *java_names_ask(struct java_names *names, int32_t pid);
/* A sample of the process has been in code without a name. */
MUST_CHECK struct error *java_names_miss(struct java_names *names, const struct process *process);
