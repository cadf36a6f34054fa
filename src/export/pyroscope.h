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

struct pyroscope;

/* It copies what it needs of @target. @host and @service are for the labels that it lacks. */
MUST_CHECK struct error *pyroscope_new(const struct push_target *target, const char *host,
				       const char *service, struct pyroscope **server);
/* Accepts NULL. */
void pyroscope_free(struct pyroscope *server);

/* Takes over a gzipped pprof of @times, by the wall clock. */
MUST_CHECK struct error *pyroscope_add(struct pyroscope *server, struct buffer *profile,
				       struct time_range times, text_vector *notes);
/* Never waits. Failures, and what they have cost, become notes. */
MUST_CHECK struct error *pyroscope_advance(struct pyroscope *server, text_vector *notes);
/* When to call that again, by clock_now(); or UINT64_MAX if nothing is waiting. */
uint64_t pyroscope_deadline(const struct pyroscope *server);
/* Tries for a few seconds more. Fails if any profile of the whole run has been dropped. */
MUST_CHECK struct error *pyroscope_finish(struct pyroscope *server, text_vector *notes);
