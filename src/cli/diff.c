#include "cli/commands.h"

static struct error *run(struct settings *settings, UNUSED int *status)
{
	AUTO(workspace_deinit) struct workspace workspace;
	AUTO_BUFFER struct buffer text = {};
	struct query query;

	TRY(workspace_init(&workspace));
	for (char **path = settings->arguments; *path; path++)
		TRY(text_vector_add(&settings->inputs, *path, strlen(*path)));
	if (settings->inputs.count != 2)
		return error_usage("diff compares two files: ptop diff BEFORE AFTER");
	/* Two builds of one program rarely have the same file name, so the function's must do. */
	if (!settings->chose_keys)
		settings->report.keys = (struct sort_keys){ { SORT_SYM }, 1 };
	TRY(choose_report_format(settings));
	settings->compares_inputs = true;
	TRY(load_inputs(&workspace, settings, settings->filter.folds_kernel));
	TRY(query_of_settings(&workspace, settings, &query));
	say_session_notes(&workspace);
	return report_diff(&query, &settings->report, &text) ?: print(&text);
}

static const struct option_use own_options[] = {
	{ 0, "hide-user" },	{ 'C', "comms" },
	{ 0, "cpu" },		{ 0, "percentage" },
	{ 0, "What to show:" }, { 's', "sort" },
	{ 0, "percent-limit" }, { 'n', "show-nr-samples" },
	{ 'E', "entries" },	{ 0, "format" },
	{ 0, "stdio" },		{},
};

const struct subcommand diff_command = {
	.name = "diff",
	.synopsis = "BEFORE AFTER [OPTIONS]",
	.summary = "rank what grew and shrank between two files",
	.examples = "  ptop diff v1.data v2.data -E 10\n"
		    "  ptop diff v1.data v2.data --sort dso,sym --format json\n",
	.options = (const struct option_use *const[]){ file_filter_options, own_options,
						       help_options, NULL },
	.run = run,
};
