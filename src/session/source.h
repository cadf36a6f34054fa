/* Where the records of a session come from. */
#pragma once

#include <stdbool.h>

struct session;

/* What differs between the running kernel and a file. An operation that is NULL does nothing. */
struct source_ops {
	bool is_live;
	const char *(*name)(const struct session *session);
	bool (*is_growing)(const struct session *session);
	void (*trim)(struct session *session);
	void (*let_go)(struct session *session); /* of all that it holds in the machine */
	void (*free)(struct session *session);
};

/* The first member of each source's own state. */
struct source {
	const struct source_ops *ops;
};
