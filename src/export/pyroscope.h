/* Grafana Pyroscope's ingest API: a bounded queue of profiles, which are retried until they are too
 * old. */
#pragma once

#include "base/clock.h"
#include "export/http.h"

#define MAX_PUSH_INTERVAL (600 * SECOND)
#define MAX_PUSH_LABELS 20
#define MAX_LABEL_VALUE 2048

struct push_target {
	const char *url;
	text_vector labels;		    /* KEY=VALUE */
	const char *tenant, *token, *login; /* each may be NULL */
};

MUST_CHECK struct error *check_push_label(const text_vector *earlier, const char *label);

struct store;

/* @target must outlive it. @host and @service are for the labels that it lacks. */
MUST_CHECK struct error *store_new(const struct push_target *target, const char *host,
				   const char *service, struct store **store);
/* Accepts NULL. */
void store_free(struct store *store);

/* Takes over a gzipped pprof of @times, by the wall clock. */
MUST_CHECK struct error *store_add(struct store *store, struct buffer *profile,
				   struct time_range times, text_vector *notes);
/* Never waits. Failures, and what they have cost, become notes. */
MUST_CHECK struct error *store_advance(struct store *store, text_vector *notes);
/* When to call that again, by clock_now(); or UINT64_MAX if nothing is waiting. */
uint64_t store_deadline(const struct store *store);
/* Tries for a few seconds more. Fails if any profile of the whole run has been dropped. */
MUST_CHECK struct error *store_finish(struct store *store, text_vector *notes);
