/* The terminal program. This is all that the command line needs to know of it. */
#pragma once

#include "monitor/monitor.h"
#include "query/window.h"

enum column {
	COLUMN_TOTAL = 1,
	COLUMN_CPUS = 2,
	COLUMN_TREND = 4,
	COLUMN_SAMPLES = 8,
	COLUMN_WAITS = 16,
	COLUMN_AGE = 32
};

#define DEFAULT_COLUMNS (COLUMN_TOTAL | COLUMN_CPUS | COLUMN_TREND)
/* Of a COMMAND's output, this much is kept at each end; the middle then reads as zeroes. */
#define COMMAND_OUTPUT_START (64 * MIB)
#define COMMAND_OUTPUT_END (256 * KIB)

struct ui_options {
	struct sort_keys keys;
	bool pools_threads; /* see query/thread_pools.h */
	unsigned columns;
	bool colour, mouse, inlines, exports_cmdlines;
	uint64_t window, delay;
	struct time_range range;   /* to open on, frozen; ALL_TIME for none */
	struct event_choice event; /* or none */
	double percent_limit;
	double probe_budget; /* It is a share of a process's time, or 0 for the defaults. */
	size_t max_rows;
	const struct filter *filter;
	int command_output;	  /* the file that a COMMAND writes to, or -1 */
	const text_vector *notes; /* to show at the start */
};

/* Whether standard input and output are a terminal that it can draw on. */
bool ui_is_possible(void);
/*
 * Returns when the user quits, with the terminal restored. @signal is the one that ended it, or 0.
 */
MUST_CHECK struct error *ui_run(struct monitor *monitor, const struct ui_options *options,
				int *signal);
