#include "cli/commands.h"

static struct error *run(struct settings *settings, UNUSED int *status)
{
	AUTO(workspace_deinit) struct workspace workspace;
	AUTO_BUFFER struct buffer text = {};
	struct query query;

	TRY(workspace_init(&workspace));
	TRY(refuse_arguments(settings));
	TRY(choose_report_format(settings));
	/* The times that are printed must be those that --time takes. */
	settings->live.session.begins_at_first_sample = true;
	settings->needs_samples = true;
	TRY(load_inputs(&workspace, settings, false));
	TRY(query_of_settings(&workspace, settings, &query));
	TRY(check_has_calls(&query));
	TRY(report_calls(&query, &settings->report, &text));
	say_session_notes(&workspace);
	return print(&text);
}

static const struct option_use own_options[] = {
	{ 0, "Options:" },
	{ 'i', "input" },
	{ 0, "time" },
	{ 'p', "pid:file" },
	{ 't', "tid" },
	{ 'S', "symbols" },
	{ 0, "slower-than" },
	{ 'E', "entries" },
	{ 0, "format" },
	{ 0, "stdio" },
	{},
};

const struct subcommand calls_command = {
	.name = "calls",
	.synopsis = "[-i FILE]... [OPTIONS]",
	.summary = "print how long the calls of each timed function took",
	.examples = "  ptop record -p 4121 --calls handle_request --duration 30 && ptop calls\n"
		    "  ptop report --wall --slower-than 10ms     what the slow ones did\n",
	.options = (const struct option_use *const[]){ own_options, help_options, NULL },
	.run = run,
};
