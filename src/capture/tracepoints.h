/* The tracepoints that tracefs describes. */
#pragma once

#include "host/host.h"

/* Appends "system:name" for each tracepoint that matches two shell patterns. */
MUST_CHECK struct error *tracepoints_match(const struct host *host, const char *system,
					   const char *name, text_vector *matches);
/* The id that this kernel has for "system:name". */
MUST_CHECK struct error *tracepoint_id(const struct host *host, const char *tracepoint,
				       uint64_t *id);
/* Appends the formats of @tracepoints as perf.data's TRACING_DATA section holds them. */
MUST_CHECK struct error *tracepoints_describe(const struct host *host,
					      const text_vector *tracepoints, struct buffer *out);
