#include "cli/commands.h"

static struct error *load_sides(struct workspace *workspace, struct settings *settings,
				struct query sides[2])
{
	struct time_range ranges[2];
	size_t ends[2];

	TRY(prepare_to_read(settings, false));
	for (size_t side = 0; side < 2; side++) {
		text_vector input = { .items = side ? vector_last(&settings->inputs)
						    : settings->inputs.items,
				      .count = 1 };

		TRY(load_selection(workspace, settings, input,
				   settings->side_times[side] ?: settings->time, &ranges[side]));
		ends[side] = workspace->sessions.count;
	}
	TRY(query_of_settings(workspace, settings, &sides[0]));
	sides[1] = sides[0];
	sides[0].session_count = ends[0];
	sides[0].range = ranges[0];
	sides[1].sessions += ends[0];
	sides[1].session_count = ends[1] - ends[0];
	sides[1].range = ranges[1];
	return NULL;
}

static struct error *run(struct settings *settings, UNUSED int *status)
{
	AUTO(workspace_deinit) struct workspace workspace;
	AUTO_BUFFER struct buffer text = {};
	bool has_both_times = settings->side_times[0] && settings->side_times[1];
	struct query sides[2];

	TRY(workspace_init(&workspace));
	for (char **path = settings->arguments; *path; path++)
		TRY(text_vector_add(&settings->inputs, *path, strlen(*path)));
	if (settings->inputs.count != 2 && !(settings->inputs.count < 2 && has_both_times))
		return error_usage("diff compares two files: ptop diff BEFORE AFTER; or two times "
				   "of one, with --before and --after");
	/* Two builds of one program rarely have the same file name, so the function's must do. */
	if (!settings->chose_keys)
		settings->report.keys = (struct sort_keys){ { SORT_SYM }, 1 };
	TRY(choose_report_format(settings));
	TRY(load_sides(&workspace, settings, sides));
	say_session_notes(&workspace);
	return report_diff(sides, &settings->report, &text) ?: print(&text);
}

static const struct option_use own_options[] = {
	{ 0, "before" },
	{ 0, "after" },
	{ 'i', "input" },
	{ 0, "hide-user" },
	{ 'C', "comms" },
	{ 0, "cpu" },
	{ 0, "percentage" },
	{ 0, "What to show:" },
	{ 's', "sort" },
	{ 0, "percent-limit" },
	{ 'n', "show-nr-samples" },
	{ 'E', "entries" },
	{ 0, "format" },
	{ 0, "stdio" },
	{},
};

const struct subcommand diff_command = {
	.name = "diff",
	.synopsis = "BEFORE AFTER [OPTIONS]",
	.summary = "rank what grew and shrank between two files, or two times",
	.examples = "  ptop diff v1.data v2.data -E 10\n"
		    "  ptop diff days --before 'yesterday 03:00,03:10' --after -10m\n"
		    "  ptop diff v1.data v2.data --sort dso,sym --format json\n",
	.options = (const struct option_use *const[]){ file_filter_options, own_options,
						       help_options, NULL },
	.run = run,
};
