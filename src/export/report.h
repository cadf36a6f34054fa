/* Histograms, call graphs, differences and counters as text, TSV or JSON. */
#pragma once

#include "export/sheet.h"
#include "query/tree.h"

struct report_options {
	enum sheet_format format;
	struct sort_keys keys;
	bool children, show_samples;
	bool call_graph; /* text only */
	enum direction direction;
	double percent_limit, graph_limit;
	size_t max_rows; /* for each event; 0 for all */
	bool can_wait;	 /* for names; a live report prints what it has */
};

/*
 * The query's keys are ignored. Without an event in it, every event that has samples is reported.
 */
MUST_CHECK struct error *report_histogram(const struct query *query,
					  const struct report_options *options, struct buffer *out);
/* Before and after. The sessions of the second must follow those of the first in one array. */
MUST_CHECK struct error *report_diff(const struct query sides[2],
				     const struct report_options *options, struct buffer *out);
/* The query's event and keys are ignored. The most rows are those of each one's slowest calls. */
MUST_CHECK struct error *report_calls(const struct query *query,
				      const struct report_options *options, struct buffer *out);
MUST_CHECK struct error *report_counters(const struct session *session, struct time_range range,
					 enum sheet_format format, struct buffer *out);

/* For the files of this folder. */
void report_add_key_columns(struct sheet *sheet, const struct sort_keys *keys);
void report_add_keys(struct sheet *sheet, const struct sort_keys *keys,
		     const struct profile *profile, const struct row *row);
/* "# 1,998 samples of cpu-clock in 2s, 1.00 CPUs busy" */
void report_summary(const struct profile *profile, const char *caption, struct buffer *out);
