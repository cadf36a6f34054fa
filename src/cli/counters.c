#include "cli/commands.h"

static struct error *run(struct settings *settings, UNUSED int *status)
{
	AUTO(workspace_deinit) struct workspace workspace;
	AUTO_BUFFER struct buffer text = {};

	TRY(workspace_init(&workspace));
	TRY(refuse_arguments(settings));
	TRY(choose_report_format(settings));
	TRY(load_inputs(&workspace, settings, false));
	if (workspace.sessions.count > 1)
		return error_usage("counters reads one file at a time");
	say_session_notes(&workspace);
	return report_counters(workspace.sessions.items[0], settings->range,
			       settings->report.format, &text)
		       ?: print(&text);
}

static const struct option_use own_options[] = { { 0, "Options:" }, { 'i', "input" }, { 0, "time" },
						 { 0, "format" },   { 0, "stdio" },   {} };

const struct subcommand counters_command = {
	.name = "counters",
	.synopsis = "[-i FILE] [OPTIONS]",
	.summary = "print the counter readings that a file holds",
	.examples = "  ptop record --counters task-clock,page-faults -- ./job && ptop counters\n"
		    "  ptop counters --time 10,20 --format tsv\n",
	.options = (const struct option_use *const[]){ own_options, help_options, NULL },
	.run = run,
};
