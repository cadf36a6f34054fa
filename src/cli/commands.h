/* The commands, and what they share. */
#pragma once

#include "cli/options.h"

extern const struct subcommand top_command, why_command, record_command, report_command,
	diff_command, calls_command, counters_command, export_command, buildid_list_command,
	buildid_cache_command, list_command;

/* Lists of options that several commands take. */
extern const struct option_use help_options[], target_options[], sampling_options[],
	file_filter_options[];

/* Prints "ptop: " and a line on standard error. The arguments may be untrusted. */
PRINTF(1, 2) void say(const char *format, ...);
/* Prints the notes and forgets them. */
void say_notes(text_vector *notes);
/* The same while sampling, which a terminal that has been stopped must not hold up. */
void say_notes_unless_stalled(text_vector *notes);
/* Writes the text to standard output and empties it. */
MUST_CHECK struct error *print(struct buffer *text);

MUST_CHECK struct error *refuse_arguments(const struct settings *settings);
/* Takes --format, and the preferred sort keys where they apply. */
MUST_CHECK struct error *choose_report_format(struct settings *settings);

/*
 * Loads the -i files, or perf.data, with progress on a terminal. Their notes are left for the
 * caller.
 */
MUST_CHECK struct error *load_inputs(struct workspace *workspace, struct settings *settings,
				     bool needs_stacks);
/* The steps of that. The last adds sessions, and tells what @time, if given, is on their axis. */
MUST_CHECK struct error *prepare_to_read(struct settings *settings, bool needs_stacks);
MUST_CHECK struct error *expand_input(text_vector *paths, const char *input);
MUST_CHECK struct error *load_selection(struct workspace *workspace, struct settings *settings,
					text_vector inputs, const char *time,
					struct time_range *range);
/* Opens the archive that is the one input, for a screen that loads what comes into view. */
MUST_CHECK struct error *open_archive_input(struct workspace *workspace, struct settings *settings);
void say_session_notes(struct workspace *workspace);
/* After names have been looked up: prints the easy remedies for those that are missing. */
MUST_CHECK struct error *say_advice(struct workspace *workspace);
/* The query that the options describe, over all the workspace's sessions. */
MUST_CHECK struct error *query_of_settings(struct workspace *workspace, struct settings *settings,
					   struct query *query);
MUST_CHECK struct error *check_has_calls(const struct query *query);
MUST_CHECK struct error *run_report(struct settings *settings, int *status);

/*
 * Gives the monitor its sinks, so that whatever can be refused is refused before sampling starts.
 * @recorder is the one that writes a file, or NULL.
 */
MUST_CHECK struct error *open_sinks(struct monitor *monitor, struct settings *settings,
				    struct recorder **recorder);
struct saver_config saver_config_of(const struct settings *settings);
/*
 * Starts sampling the target, and the command, whose terminal streams @substitute replaces unless
 * -1.
 */
MUST_CHECK struct error *start_sampling(struct monitor *monitor, struct settings *settings,
					int substitute);
/* Adds to the notes what became of a save, and tells whether it succeeded. */
bool note_saved(struct settings *settings, struct save_result *result);
/* Waits for the saves under way, and tells whether all succeeded. */
bool finish_saves(struct settings *settings, struct saver *saver);
