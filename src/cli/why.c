#include "cli/commands.h"

#include <sys/stat.h>

#include "collect/memory.h"
#include "export/report_why.h"

#define DEFAULT_DURATION (5 * SECOND)

static struct error *print_findings(struct settings *settings, const struct query *query,
				    const text_vector *inputs)
{
	AUTO(findings_deinit) struct findings findings = {};
	AUTO_BUFFER struct buffer text = {};
	struct why_report report = { .findings = &findings,
				     .query = query,
				     .inputs = inputs,
				     .command = settings->arguments,
				     .most = settings->report.max_rows ? settings->report.max_rows
								       : MAX_FINDINGS };

	TRY(findings_init_complete(&findings, query));
	TRY(report_why(&report, settings->report.format, &text));
	if (settings->report.format == SHEET_TSV)
		vector_for_each(sentence, &findings.unmeasured)
			say("not measured: %s", *sentence);
	return print(&text);
}

static struct error *explain_files(struct settings *settings)
{
	AUTO(workspace_deinit) struct workspace workspace;
	struct query query;

	TRY(workspace_init(&workspace));
	if (*settings->arguments)
		return error_usage("a file is read with -i; to run '%s', leave -i and --time out",
				   *settings->arguments);
	if (settings->output)
		return error_usage("-o saves what is sampled live, so it does not go with -i");
	if (!settings->inputs.count && access("perf.data", F_OK))
		return error_new("there is no perf.data here; 'ptop why -a' watches this machine, "
				 "-p NAME one program, and -i reads a recording");
	/* The times that are printed must be those that --time takes. */
	settings->live.session.begins_at_first_sample = true;
	settings->widen_range = surroundings_of;
	TRY(load_inputs(&workspace, settings, true));
	TRY(query_of_settings(&workspace, settings, &query));
	say_session_notes(&workspace);

	/* Loading more of an archive may move the workspace's list of sessions. */
	struct session *first = query.sessions[0];

	query.sessions = query.session_count == 1 ? &first : query.sessions;
	return print_findings(settings, &query, &settings->inputs);
}

static struct error *watch(struct monitor *monitor, struct settings *settings, int *status)
{
	struct monitor_news news = {};

	settings->live.samples_waits = !settings->capture.cpus;
	if (!settings->live.duration && !*settings->arguments)
		settings->live.duration = DEFAULT_DURATION;
	TRY(monitor_catch_signals(monitor, false));
	TRY(start_sampling(monitor, settings, -1));
	/* If pages cannot be followed, the findings say that they were not. */
	if (!settings->live.samples_memory)
		error_free(memory_begin(live_collectors(monitor->live)));
	if (settings->live.duration && isatty(STDERR_FILENO))
		say("watching for %s; Ctrl-C ends that early",
		    format_duration(settings->live.duration).text);
	while (session_is_growing(monitor->live) && !news.signal) {
		say_notes_unless_stalled(&monitor->live->notes);
		TRY(monitor_turn(monitor, -1, -1, UINT64_MAX, &news));
	}
	TRY(monitor_stop(monitor));
	*status = monitor_end_command(monitor, news.signal);
	say_notes(&monitor->live->notes);
	return NULL;
}

static struct error *explain_live(struct settings *settings, int *status)
{
	AUTO(monitor_deinit) struct monitor monitor;

	TRY(monitor_init(&monitor));
	if (settings->output && !strcmp(settings->output, "-"))
		return error_usage("the findings go to standard output, so -o needs a file");
	if (settings->output)
		TRY(output_check(settings->output));
	TRY(watch(&monitor, settings, status));
	if (!settings->output)
		return print_findings(settings,
				      &(struct query){ &monitor.live, 1, .range = ALL_TIME,
						       .filter = &settings->filter },
				      &(text_vector){});
	TRY(saver_request(&monitor.saver, ALL_TIME, NULL));
	if (!finish_saves(settings, &monitor.saver))
		return error_new("there are no findings without the file; leave -o out");

	/* The commands must give the times of the file, and so the findings are made from that. */
	AUTO(settings_deinit) struct settings of_file;

	settings_init(&of_file);
	of_file.report = settings->report;
	of_file.arguments = (char *[]){ NULL };
	TRY(text_vector_add(&of_file.inputs, settings->output, strlen(settings->output)));
	return explain_files(&of_file);
}

static bool has_live_target(const struct settings *settings)
{
	const struct capture_config *capture = &settings->capture;

	return capture->demand_all || capture->pids.count || capture->tids.count ||
	       capture->has_user || capture->cgroup || capture->cpus ||
	       settings->process_names.count || *settings->arguments || settings->live.duration ||
	       settings->output;
}

/* A recording or an archive that has been given without -i would be taken for a command. */
static bool begins_with_input(char *const *arguments)
{
	struct stat status;

	return *arguments && strcmp(arguments[-1], "--") != 0 && !stat(*arguments, &status) &&
	       (S_ISDIR(status.st_mode) || !(status.st_mode & S_IXUSR));
}

static struct error *run(struct settings *settings, int *status)
{
	TRY(choose_report_format(settings));
	if (begins_with_input(settings->arguments))
		return refuse_arguments(settings);
	if (settings->inputs.count || settings->time || !has_live_target(settings))
		return explain_files(settings);
	return explain_live(settings, status);
}

static const struct option_use own_options[] = {
	{ 0, "A recording (by default perf.data):" },
	{ 'i', "input" },
	{ 0, "time" },
	{ 0, "comms" },
	{ 0, "Live:" },
	{ 0, "duration" },
	{ 'F', "freq" },
	{ 0, "call-graph" },
	{ 0, "heap" },
	{ 0, "no-cmdlines" },
	{ 'o', "output" },
	{ 'N', "no-buildid-cache" },
	{ 0, "What to show:" },
	{ 'E', "entries" },
	{ 0, "format" },
	{},
};

const struct subcommand why_command = {
	.name = "why",
	.synopsis = "[-i FILE|DIR] [--time FROM,TO] | TARGET",
	.summary = "tell in a few sentences what stands out, and its cause",
	.examples = "  ptop why -a                 watch this machine for 5 seconds\n"
		    "  ptop why -p postgres -o evidence.data\n"
		    "  ptop why -i /var/lib/ptop-archive --time -12h     the night\n",
	.options = (const struct option_use *const[]){ own_options, target_options, help_options,
						       NULL },
	.takes_command = true,
	.run = run,
};
