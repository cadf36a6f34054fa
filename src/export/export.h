/* Hands samples to other tools. */
#pragma once

#include "base/output.h"
#include "query/query.h"

enum export_format { EXPORT_SVG, EXPORT_FOLDED, EXPORT_PPROF, EXPORT_SQLITE, EXPORT_FORMATS };

/* What the figures of folded stacks are. By default, samples for a clock and periods otherwise. */
enum export_weight { WEIGHT_DEFAULT, WEIGHT_SAMPLES, WEIGHT_PERIOD };

const char *export_format_name(enum export_format format);
/* With its dot: ".svg". */
const char *export_format_suffix(enum export_format format);
MUST_CHECK struct error *export_format_parse(const char *name, enum export_format *format);

/*
 * Writes the samples that @query shows in @branch (see branch.h), and waits for their names. The
 * query's keys only say what its text and the branch are matched against. Without an event in it,
 * SQLite and pprof get every event, and the other formats the first that has samples. The caller
 * opens and commits the output.
 */
MUST_CHECK struct error *export_samples(const struct query *query, const text_vector *branch,
					enum export_format format, enum export_weight weight,
					struct output *output, uint64_t *samples);
