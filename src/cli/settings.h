/* Everything that the command line and the preferences can say. */
#pragma once

#include "archive/folder.h"
#include "export/export.h"
#include "export/pyroscope.h"
#include "export/report.h"
#include "ui/ui.h"

#define DEFAULT_FILE "perf.data"

struct settings {
	/* What to sample. */
	struct capture_config capture;
	struct buffer events, counters; /* comma-separated */
	text_vector process_names;	/* of -p */
	struct live_options live;
	bool chose_overwrite;

	/* What to read and write. */
	text_vector inputs;
	const char *output;
	bool snapshot, skip_cache, force, quiet;
	struct trigger trigger;
	uint64_t keep;
	const char *archive;
	struct archive_limits archive_limits;
	struct push_target push;
	uint64_t push_interval;
	const char *token_file, *login_file;

	/* What to show. */
	struct filter filter;
	const char *blame;		  /* the function, until it has gone into the filter */
	const char *time, *side_times[2]; /* FROM,TO as typed, or NULL */
	struct time_range range;	  /* what the first comes to, once the inputs are loaded */
	/* Unless it is NULL, it gives the part of an archive to load for a range that is asked for.
	 */
	struct time_range (*widen_range)(struct time_range range);
	bool needs_samples; /* The command would rather have those than the sums of an archive. */
	struct report_options report;
	struct sort_keys preferred_keys; /* none without a preference */
	bool chose_keys, chose_window, zero, stdio, wall;
	struct ui_options ui;
	const char *format;
	enum export_weight weight;

	/* buildid-cache */
	text_vector to_add, to_remove;
	bool list, chose_limit;
	uint64_t cache_limit;

	bool wants_help, wants_version;
	char **arguments;   /* what follows the options; ends with NULL */
	bool saw_separator; /* they followed "--" */
	text_vector notes;
};

/* By the environment; --color overrides it. */
bool colour_is_allowed(void);
void settings_init(struct settings *settings);
void settings_deinit(struct settings *settings);

MUST_CHECK struct error *parse_columns(const char *list, unsigned *columns);
