/* A session whose source is the running kernel. */
#pragma once

#include "collect/collector.h"

#define DEFAULT_HISTORY_BYTES (64 * MIB)
#define MIN_HISTORY_BYTES (256 * KIB)

struct live_options {
	struct session_options session;
	size_t budget;	   /* 0: the caller evicts, and no sample is ever skipped */
	uint64_t duration; /* 0: until the target is gone */
	bool attaches_jvm, samples_waits, samples_memory, probes_heap;
	bool may_lack_memory; /* If pages cannot be followed, that is a note and no failure. */
	text_vector timed_functions;
	double probe_budget; /* It is a percentage, or 0 for the defaults. */
	/* Its first slice is then a short one, so that the first rows come sooner. */
	bool has_screen;
};

struct live_statistics {
	uint64_t ring_time, paused; /* nanoseconds, summed over the rings */
};

MUST_CHECK struct error *session_open_live(struct workspace *workspace,
					   const struct capture_config *config,
					   const struct live_options *options,
					   struct session **session);

/* When to call live_poll(), unless live_fd() is readable sooner. UINT64_MAX after the end. */
uint64_t live_deadline(const struct session *session);
int live_fd(const struct session *session);
/* Does a bounded amount of work. Ends the session when its target is gone or its time is up. */
MUST_CHECK struct error *live_poll(struct session *session);
/*
 * For a caller that cannot let the session change for a while: keeps the rings from overflowing,
 * and leaves their records to the next live_poll(). It may be called at any rate.
 */
MUST_CHECK struct error *live_copy_rings(struct session *session);
/* Stops sampling, takes in what is left, and seals the history. */
MUST_CHECK struct error *live_end(struct session *session);
bool live_target_gone(const struct session *session);
/* See capture_add_events(). No save may be under way, since it reads the tracepoints' formats. */
MUST_CHECK struct error *live_add_events(struct session *session, const char *list,
					 u32_vector *events);
/* Pauses an added event that is on, or resumes one that is paused. */
MUST_CHECK struct error *live_switch_event(struct session *session, uint32_t event, bool on);

/* The front end steers a collector through the functions of its own header. */
struct collectors *live_collectors(const struct session *session);
struct live_statistics live_statistics(const struct session *session);
