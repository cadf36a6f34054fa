#include "cli/commands.h"

struct error *run_report(struct settings *settings, UNUSED int *status)
{
	AUTO(workspace_deinit) struct workspace workspace;
	AUTO_BUFFER struct buffer text = {};
	struct report_options *report = &settings->report;
	struct query query;

	TRY(workspace_init(&workspace));
	TRY(refuse_arguments(settings));
	TRY(choose_report_format(settings));
	if (report->call_graph && report->format != SHEET_TEXT)
		return error_usage("-g prints text; for stacks that programs read, use 'ptop "
				   "export --format folded'");
	if (settings->blame && !settings->chose_keys && report->format == SHEET_TEXT)
		report->keys =
			(struct sort_keys){ { SORT_COMM, SORT_WAIT, SORT_SYM, SORT_RESOURCE }, 4 };
	TRY(load_inputs(&workspace, settings, report->children || report->call_graph));
	TRY(query_of_settings(&workspace, settings, &query));
	say_session_notes(&workspace);
	return report_histogram(&query, report, &text) ?: print(&text) ?: say_advice(&workspace);
}

static const struct option_use input_options[] = { { 0, "Input (by default perf.data):" },
						   { 'i', "input" },
						   { 0, "unwinder" },
						   { 'f', "force:report" },
						   {} };

static const struct option_use own_options[] = {
	{ 0, "hide-user" },	{ 'c', "comms" },
	{ 'C', "cpu" },		{ 'U', "hide-unresolved" },
	{ 0, "percentage" },	{ 0, "What to show:" },
	{ 's', "sort" },	{ 0, "children" },
	{ 0, "no-children" },	{ 'g', "graph" },
	{ 0, "inline" },	{ 0, "no-inline" },
	{ 0, "percent-limit" }, { 'n', "show-nr-samples" },
	{ 'E', "entries" },	{ 0, "format" },
	{ 0, "stdio" },		{},
};

static const struct missing_option missing[] = {
	{ 'D', "dump-raw-trace", NULL },
	{ 'F', "fields", "use --sort, or --format tsv" },
	{ 'G', "inverted", "use -g caller" },
	{ 'k', "vmlinux", "add it with 'ptop buildid-cache --add'" },
	{ 'T', "threads", "use --sort tid" },
	{ 'b', "branch-stack", NULL },
	{ 'v', "verbose", NULL },
	{ 'q', "quiet", NULL },
	{ 'w', "column-widths", NULL },
	{ 0, "field-separator", "use --format tsv" },
	{ 0, "parent", NULL },
	{ 0, "header", NULL },
	{ 0, "header-only", NULL },
	{ 0, "hierarchy", NULL },
	{ 0, "kallsyms", NULL },
	{ 0, "symfs", NULL },
	{ 0, "max-stack", NULL },
	{ 0, "group", NULL },
	{ 0, "tui", "use 'ptop -i FILE'" },
	{},
};

const struct subcommand report_command = {
	.name = "report",
	.synopsis = "[-i FILE]... [OPTIONS]",
	.summary = "print a histogram; several files are merged",
	.examples = "  ptop report --children --percent-limit 1\n"
		    "  ptop report --time 12.5,14 -g callee       who called what in a spike\n"
		    "  ptop report -i web-1.data -i web-2.data --sort sym --format tsv\n",
	.options = (const struct option_use *const[]){ input_options, file_filter_options,
						       own_options, help_options, NULL },
	.missing = missing,
	.run = run_report,
};
