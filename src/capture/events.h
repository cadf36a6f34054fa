/* Events as users spell them, in perf's syntax. */
#pragma once

#include "host/host.h"

struct event_spec {
	char *name;		     /* as typed, or as a name= term says */
	struct perf_event_attr attr; /* type, config, modifiers, and a period or frequency term */
	bool has_mode;		     /* the user said u or k, so it must not be changed */
	struct cpu_set *cpus;	     /* where its PMU exists; NULL for everywhere */
	char *tracepoint;	     /* "system:name", or NULL */
};

typedef VECTOR(struct event_spec) event_specs;

/* Appends the events of a comma-separated list. Mistakes are usage errors, with a suggestion. */
MUST_CHECK struct error *event_specs_parse(event_specs *specs, const struct host *host,
					   const char *list);
void event_specs_truncate(event_specs *specs, size_t count);
void event_specs_free(event_specs *specs);

struct event_listing {
	const char *name, *alias; /* the alias may be NULL */
	const char *kind;	  /* "hardware", "software", "cache", "pmu" or "tracepoint" */
};

typedef struct error *event_visitor(void *context, const struct event_listing *event);
/* The events that this machine can sample. @notes says what could not be listed, and the remedy. */
MUST_CHECK struct error *events_list(const struct host *host, event_visitor *visit, void *context,
				     text_vector *notes);
