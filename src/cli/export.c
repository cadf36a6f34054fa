#include "cli/commands.h"

#include <signal.h>

static struct error *choose_format(const struct settings *settings, enum export_format *format)
{
	if (settings->format)
		return error_wrap(export_format_parse(settings->format, format), "--format");
	for (*format = 0; *format < EXPORT_FORMATS; (*format)++)
		if (ends_with(settings->output, export_format_suffix(*format)))
			return NULL;
	return error_usage("export needs --format: sqlite, postgresql, pprof, folded or svg");
}

static struct error *run(struct settings *settings, UNUSED int *status)
{
	AUTO(workspace_deinit) struct workspace workspace;
	AUTO(output_close) struct output output = OUTPUT_CLOSED;
	enum export_format format;
	struct query query;
	AUTO(extract_deinit) struct extract extract = {};

	TRY(workspace_init(&workspace));
	TRY(refuse_arguments(settings));
	if (!settings->output)
		return error_usage("export needs -o OUT, or -o - for standard output");
	TRY(choose_format(settings, &format));
	TRY(output_check(settings->output));
	settings->needs_samples = export_holds_samples(format);
	TRY(load_inputs(&workspace, settings, true));
	TRY(query_of_settings(&workspace, settings, &query));
	say_session_notes(&workspace);
	signal(SIGXFSZ, SIG_IGN);
	TRY(output_open(&output, settings->output,
			settings->force ? OUTPUT_REPLACE : OUTPUT_REFUSE));

	struct extract_request request =
		export_request(format, &query, NULL, settings->ui.exports_cmdlines);

	TRY(extract_now(&request, &extract));
	say_session_notes(&workspace);
	TRY(export_write(&(struct export_output){ &extract, format, settings->weight,
						  .destination = destination_of_output(&output) }));
	TRY(output_commit(&output));
	if (!settings->quiet && !output_is_stream(&output))
		say("exported %s samples to %s", format_count(extract.sample_count).text,
		    output.path.text);
	return NULL;
}

static const struct option_use file_options[] = { { 0, "Files:" },
						  { 'i', "input" },
						  { 'o', "output" },
						  { 0, "format:export" },
						  { 'f', "force" },
						  { 'q', "quiet" },
						  {} };
static const struct option_use own_options[] = {
	{ 'c', "comms" }, { 'C', "cpu" },    { 'U', "hide-user" },
	{ 0, "Stacks:" }, { 0, "weight" },   { 0, "cmdlines" },
	{ 0, "inline" },  { 0, "unwinder" }, {}
};

const struct subcommand export_command = {
	.name = "export",
	.synopsis = "[-i FILE]... [--format FORMAT] -o OUT [OPTIONS]",
	.summary = "hand a profile to a database, pprof or a flame graph",
	.examples = "  ptop export --format svg -o flame.svg --time 12,14\n"
		    "  ptop export -i web-1.data -i web-2.data --format sqlite -o fleet.db\n"
		    "  ptop export --format folded -o - | grep malloc\n",
	.options = (const struct option_use *const[]){ file_options, file_filter_options,
						       own_options, help_options, NULL },
	.run = run,
};
