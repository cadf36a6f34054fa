#include "cli/commands.h"

#include <signal.h>

#include "query/diff.h"

static bool wants_svg(const struct settings *settings)
{
	if (settings->format)
		return !strcmp(settings->format, export_format_name(EXPORT_SVG));
	return settings->output && ends_with(settings->output, export_format_suffix(EXPORT_SVG));
}

static struct error *load_sides(struct workspace *workspace, struct settings *settings,
				struct query sides[2])
{
	struct time_range ranges[2];
	size_t ends[2];

	TRY(prepare_to_read(settings, settings->report.children || wants_svg(settings)));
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

/* A picture holds one event, which is the first that a table would have. */
static struct error *write_svg(const struct settings *settings, struct query sides[2],
			       struct output *output)
{
	AUTO(extract_deinit) struct extract before = {};
	AUTO(extract_deinit) struct extract after = {};
	AUTO_VECTOR event_pairs events = {};
	struct export_output picture = { .extract = &after,
					 .format = EXPORT_SVG,
					 .destination = destination_of_output(output),
					 .comparison.baseline = &before };

	picture.comparison.keeps_comms = sort_keys_mask(&settings->report.keys) & ~FRAME_KEYS;
	TRY(choose_compared_events(sides, &events));
	for (enum side side = 0; side < SIDES; side++) {
		sides[side].event = events.items->of[side];

		struct extract_request request =
			export_request(EXPORT_SVG, &sides[side], NULL, false);

		TRY(extract_now(&request, side == BEFORE ? &before : &after));
	}
	return export_write(&picture);
}

static struct error *export_comparison(const struct settings *settings, struct query sides[2])
{
	AUTO(output_close) struct output output = OUTPUT_CLOSED;

	signal(SIGXFSZ, SIG_IGN);
	TRY(output_open(&output, settings->output ?: "-",
			settings->force ? OUTPUT_REPLACE : OUTPUT_REFUSE));
	TRY(write_svg(settings, sides, &output));
	TRY(output_commit(&output));
	if (!output_is_stream(&output))
		say("exported the comparison to %s", output.path.text);
	return NULL;
}

static struct error *check_format(struct settings *settings)
{
	if (wants_svg(settings) && settings->output)
		return output_check(settings->output);
	if (wants_svg(settings))
		return isatty(STDOUT_FILENO)
			       ? error_usage("a flame graph is for a browser; name its "
					     "file, as in -o diff.svg")
			       : NULL;
	if (settings->output)
		return error_usage("-o is for --format svg; a table goes to standard output");

	struct error *error = choose_report_format(settings);

	if (!error)
		return NULL;
	error_free(error);
	return error_usage("--format: unknown format '%s'; choose text, tsv, json or svg",
			   settings->format);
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
	TRY(check_format(settings));
	TRY(load_sides(&workspace, settings, sides));
	say_session_notes(&workspace);
	if (wants_svg(settings))
		return export_comparison(settings, sides);
	return report_diff(sides, &settings->report, &text) ?: print(&text);
}

static const struct option_use own_options[] = {
	{ 0, "before" },	{ 0, "after" },
	{ 'i', "input" },	{ 0, "hide-user" },
	{ 'C', "comms" },	{ 0, "cpu" },
	{ 0, "percentage" },	{ 0, "What to show:" },
	{ 's', "sort" },	{ 0, "children:diff" },
	{ 0, "no-children" },	{ 0, "inline" },
	{ 0, "percent-limit" }, { 'n', "show-nr-samples" },
	{ 'E', "entries" },	{ 0, "format:diff" },
	{ 'o', "output:diff" }, { 'f', "force" },
	{ 0, "stdio" },		{},
};

const struct subcommand diff_command = {
	.name = "diff",
	.synopsis = "BEFORE AFTER [OPTIONS]",
	.summary = "rank what grew and shrank between two files, or two times",
	.examples = "  ptop diff v1.data v2.data --children -E 10   where the change begins\n"
		    "  ptop diff v1.data v2.data --format svg -o diff.svg\n"
		    "  ptop diff days --before 'yesterday 03:00,03:10' --after -10m\n"
		    "  ptop diff v1.data v2.data --sort dso,sym --format json\n",
	.options = (const struct option_use *const[]){ file_filter_options, own_options,
						       help_options, NULL },
	.run = run,
};
