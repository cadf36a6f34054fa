/* Hands samples to other tools. */
#pragma once

#include <stdatomic.h>

#include "export/destination.h"
#include "export/extractor.h"

enum export_format {
	EXPORT_SVG,
	EXPORT_FOLDED,
	EXPORT_PPROF,
	EXPORT_SQLITE,
	EXPORT_POSTGRESQL,
	EXPORT_FORMATS
};

/*
 * What the figures of folded stacks are. By default they are periods, and a clock's are in units of
 * its shortest.
 */
enum export_weight { WEIGHT_DEFAULT, WEIGHT_SAMPLES, WEIGHT_PERIOD };

/* Whether it has a row for each sample, and not totals. */
bool export_holds_samples(enum export_format format);
const char *export_format_name(enum export_format format);
/* With its dot: ".svg". */
const char *export_format_suffix(enum export_format format);
/* What it is good for, in a few words. */
const char *export_format_description(enum export_format format);
MUST_CHECK struct error *export_format_parse(const char *name, enum export_format *format);

/* What must be extracted of @query for a format. See struct extract_request for the rest. */
struct extract_request export_request(enum export_format format, const struct query *query,
				      const text_vector *branch, bool with_cmdlines);

/* What makes a flame graph a differential one. */
struct export_comparison {
	const struct extract *baseline; /* NULL without a comparison */
	bool keeps_comms;		/* Otherwise the stacks of all commands are merged. */
	bool is_of_calls; /* The sides are slow calls and the others, not two times. */
	/* What 100% is on each side, where a filter has left less in the extracts; or else 0. */
	uint64_t whole_before, whole_after;
};

struct export_output {
	const struct extract *extract;
	enum export_format format;
	enum export_weight weight;
	struct destination destination;
	struct export_comparison comparison; /* only for SVG */
	atomic_uint percent_done;	     /* for another thread to read */
};

/* Touches nothing but its argument, so it can run on a worker. */
MUST_CHECK struct error *export_write(struct export_output *output);
