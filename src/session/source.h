/*
 * Where the records of a session come from: the running kernel, a file or an archive. The front end
 * drives each through these operations, by way of the functions in source/operations.h.
 */
#pragma once

#include "base/clock.h"

/* A source that can seek gives sums in place of samples, once a view has more than this. */
#define MAX_LOADED_SAMPLES 1000000
#define VIEW_RANGES 2

struct recording;
struct session;
struct timeline;

/* The parts of a source that are wanted. They count from its start, and may be empty. */
struct source_view {
	struct time_range ranges[VIEW_RANGES]; /* a window and its baseline */
	uint64_t end;	    /* The session's history must reach at least this far. */
	bool has_margin;    /* The window may move a little, so some more is loaded around it. */
	bool needs_samples; /* Sums would not do, so samples are loaded if they are few enough. */
	bool needs_cpus; /* Sums must tell the CPUs apart, which makes them much slower to load. */
};

/* How much of the input has been loaded, in bytes. The size is 0 for a pipe. */
struct source_progress {
	uint64_t read, size;
	bool is_loading;
	bool is_waiting; /* The next step can do nothing until a worker's job has been collected. */
};

/* Any operation may be NULL. */
struct source_ops {
	bool is_live;
	const char *(*name)(const struct session *session);
	/* Tells whether more samples may be added to this session after it has been loaded. */
	bool (*is_growing)(const struct session *session);

	/* Does a bounded amount of work. It is due at the deadline, or when the fd is readable. */
	struct error *(*step)(struct session *session);
	uint64_t (*deadline)(const struct session *session);
	int (*fd)(const struct session *session);
	/* Takes in what is at hand, and seals the history; or gives up the loading of a view. */
	struct error *(*stop)(struct session *session);
	/* The session must not be queried while this says that it is loading. */
	struct source_progress (*progress)(const struct session *session);

	/* A source that is too large to load has these three. Its session holds one view of it. */
	bool (*holds)(const struct session *session, const struct source_view *view);
	/* Adds a session for @view to the workspace, which then has to be loaded by its steps. */
	struct error *(*seek)(struct session *session, const struct source_view *view,
			      struct session **next);
	/* Gives the range of the whole source, and its CPU time. It lasts until the next step. */
	const struct timeline *(*overview)(const struct session *session);
	/* See session_time_resolution(). */
	uint64_t (*time_resolution)(const struct session *session);

	/* Only a source whose times are those of the wall clock, over many boots, has this. */
	bool (*has_boot_of)(const struct session *session, const struct recording *recording);

	/* Evicts what the budget has no room for. */
	void (*trim)(struct session *session);
	/* Releases its references to tasks and spans, before those are freed. */
	void (*let_go)(struct session *session);
	void (*free)(struct session *session);
};

/* The first member of each source's own state. */
struct source {
	const struct source_ops *ops;
};
