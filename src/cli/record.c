#include "cli/commands.h"

#include <inttypes.h>

#include "archive/archiver.h"
#include "query/usage.h"
#include "session/cuts.h"
#include "session/oom_kills.h"

/* Only a frequency can be lowered, and only a high one is likely to be the cause. */
static const char *rate_advice(const struct recording *recording)
{
	enum { MODEST_FREQUENCY = 100 };
	const char *advice = "";

	vector_for_each(event, &recording->events) {
		if (event->attr.freq && event->attr.sample_freq > MODEST_FREQUENCY)
			return "lower -F";
		if (!event->attr.freq && !event_has_spans(event) && !event_is_of_oom_kills(event) &&
		    event->unit != UNIT_REMOTE_NANOSECONDS)
			advice = "raise -c";
	}
	return advice;
}

static void say_losses(const struct session *session)
{
	const struct losses *losses = &session->losses;
	const char *advice = rate_advice(&session->recording);
	uint64_t missing = losses_samples(losses);

	if (missing)
		say("%" PRIu64 " samples (%.2f%%) are missing: %" PRIu64 " lost, %" PRIu64
		    " overwritten, %" PRIu64 " skipped; %s%sraise -m",
		    missing, percent(missing, missing + session->samples), losses->lost,
		    losses->overwritten, losses->skipped, advice, *advice ? " or " : "");
	if (losses->throttles)
		say("the kernel throttled sampling %" PRIu64 " times; %s", losses->throttles,
		    *advice ? advice : "raise sysctl kernel.perf_event_max_sample_rate");
}

static void say_missed_time(const struct dump *dump)
{
	const struct session *session = dump->session;
	const struct recording *recording = &session->recording;
	const struct perf_event_attr *attr = &recording->events.items->attr;
	uint64_t counted = 0;

	if (!recording->counts_tasks || recording->events.items->unit != UNIT_CPU_NANOSECONDS ||
	    recording->events.count > 1)
		return;
	for (size_t cell = 0; cell < session_counter_cells(session); cell++)
		if (recording->counters.items[cell / recording->cpus_available].role ==
		    COUNTER_SAMPLED)
			counted += dump->totals[cell].value;

	/*
	 * Periods differ where ptop has lowered a rate. A missing sample is taken to be a usual
	 * one.
	 */
	double sampled = (double)dump->replay.period +
			 (double)losses_samples(&session->losses) * (double)nominal_period(attr);
	struct sentence caveat = coverage_caveat(attr, sampled, (double)counted);

	if (*caveat.text && !session->losses.throttles)
		say("%s", caveat.text);
}

static struct error *record_until_end(struct monitor *monitor, struct settings *settings,
				      int *status)
{
	struct monitor_news news = {};

	while (session_is_growing(monitor->live) && !news.signal) {
		TRY(monitor_turn(monitor, -1, -1, UINT64_MAX, &news));
		if (news.triggered && !settings->quiet)
			TRY(text_vector_note(&settings->notes,
					     "the trigger fired; saving in a second"));
		if (news.has_saved && !note_saved(settings, &news.save))
			*status = EXIT_FAILURE;
		say_notes_unless_stalled(&settings->notes);
		say_notes_unless_stalled(&monitor->live->notes);
	}
	TRY(monitor_stop(monitor));
	*status = monitor_end_command(monitor, news.signal) ?: *status;
	return NULL;
}

static struct error *record_snapshots(struct monitor *monitor, struct settings *settings,
				      int *status)
{
	if (settings->archive || settings->push.url)
		return error_usage("--archive and --push take every sample, so they do not go with "
				   "--snapshot or --trigger");
	TRY(monitor_catch_signals(monitor, false));
	TRY(output_check(settings->output));
	monitor->takes_snapshots = true;
	TRY(start_sampling(monitor, settings, -1));
	say_notes(&monitor->live->notes);
	if (!settings->quiet)
		say("keeping up to %s of history; 'kill -USR2 %d' saves it to %s",
		    format_size(settings->live.budget).text, getpid(), settings->output);
	TRY(record_until_end(monitor, settings, status));
	if (!finish_saves(settings, &monitor->saver) && !*status)
		*status = EXIT_FAILURE;
	if (!monitor->saver.requests && !settings->quiet)
		say("nothing was saved, as no snapshot was asked for");
	return NULL;
}

/* Tells whether every sink got everything. */
static bool say_sink_reports(struct monitor *monitor, const struct settings *settings)
{
	bool succeeded = true;

	vector_for_each(sink, &monitor->sinks) {
		struct sink_report report = sink_report(*sink);

		if (*report.text.text && (report.is_failure || !settings->quiet))
			say("%s", report.text.text);
		succeeded &= !report.is_failure;
	}
	return succeeded;
}

static struct error *feed_sinks(struct monitor *monitor, struct settings *settings, int *status)
{
	TRY(monitor_begin_sinks(monitor, &settings->notes));

	struct error *error = record_until_end(monitor, settings, status);

	if (!error)
		error = monitor_finish_sinks(monitor);
	say_notes(&settings->notes);
	if (!say_sink_reports(monitor, settings) && !*status)
		*status = EXIT_FAILURE;
	return error;
}

static struct error *record_everything(struct monitor *monitor, struct settings *settings,
				       int *status)
{
	struct recorder *recorder;

	if (settings->keep)
		return error_usage("--keep bounds snapshots, so it needs --snapshot or --trigger");
	settings->live.budget = 0;
	if (settings->archive || settings->push.url)
		settings->capture.default_frequency = ARCHIVE_FREQUENCY;
	/* The same service must run on every machine, and some archive is better than none. */
	settings->live.may_lack_memory = settings->archive;
	/* Opening a FIFO waits for its reader, so signals must still be able to end ptop. */
	TRY(open_sinks(monitor, settings, &recorder));
	TRY(monitor_catch_signals(monitor, false));
	TRY(start_sampling(monitor, settings, -1));
	say_notes(&settings->notes);
	say_notes(&monitor->live->notes);
	if (!settings->quiet && !*settings->arguments && !settings->live.duration &&
	    isatty(STDERR_FILENO))
		say("recording %s; Ctrl-C ends it", session_name(monitor->live));
	TRY(feed_sinks(monitor, settings, status));
	if (settings->quiet)
		return NULL;
	if (recorder)
		say_missed_time(&recorder->dump);
	TRY(session_advise_on_stacks(monitor->live));
	return say_advice(&monitor->workspace);
}

static struct error *run(struct settings *settings, int *status)
{
	AUTO(monitor_deinit) struct monitor monitor;

	TRY(monitor_init(&monitor));
	if (!settings->output && !settings->archive && !settings->push.url)
		settings->output = DEFAULT_FILE;
	if (settings->output && !strcmp(settings->output, "-") && isatty(STDOUT_FILENO))
		return error_usage("-o - writes a perf.data to standard output, which is a "
				   "terminal; redirect it");

	struct error *error = settings->snapshot || settings->trigger.is_set
				      ? record_snapshots(&monitor, settings, status)
				      : record_everything(&monitor, settings, status);

	if (error && monitor.command.exited && monitor.command.status >= 126 &&
	    monitor.command.status <= 127)
		*status = monitor.command.status;
	TRY(error);
	say_notes(&monitor.live->notes);
	if (!settings->quiet)
		say_losses(monitor.live);
	return NULL;
}

static const struct option_use own_options[] = { { 'S', "snapshot" },
						 { 'q', "quiet" },
						 { 0, "Keeping days:" },
						 { 0, "archive" },
						 { 0, "retain" },
						 { 0, "max-size:archive" },
						 { 0, "Sending to a store:" },
						 { 0, "push" },
						 { 0, "push-interval" },
						 { 0, "label" },
						 { 0, "push-tenant" },
						 { 0, "push-token-file" },
						 { 0, "push-login-file" },
						 {} };

static const struct missing_option missing[] = {
	{ 'b', "branch-any", NULL },
	{ 'j', "branch-filter", NULL },
	{ 'd', "data", "for a time limit, use --duration" },
	{ 'z', "compression-level", "ptop reads such files, but writes them plain" },
	{ 'i', "no-inherit", "-t watches threads without their children" },
	{ 'k', "clockid", "ptop uses CLOCK_MONOTONIC" },
	{ 's', "stat", "counters are always stored; see --counters" },
	{ 'T', "timestamp", "samples always have one" },
	{ 'P', "period", "samples always have one" },
	{ 'R', "raw-samples", NULL },
	{ 'D', "delay", NULL },
	{ 'r', "realtime", NULL },
	{ 'W', "weight", NULL },
	{ 'I', "intr-regs", NULL },
	{ 'B', "no-buildid", NULL },
	{ 0, "switch-output", "see --snapshot" },
	{ 0, "sample-cpu", "samples always have one" },
	{ 0, "all-cgroups", "samples always have theirs" },
	{ 0, "filter", NULL },
	{},
};

const struct subcommand record_command = {
	.name = "record",
	.synopsis = "[OPTIONS] [-- COMMAND...]",
	.summary = "write every sample to a file, an archive or a store",
	.examples = "  ptop record -- make -j8               a command, until it ends\n"
		    "  ptop record -p 4121 --duration 30     a process, for half a minute\n"
		    "  ptop record --archive days            the whole machine, for a week back\n"
		    "  ptop record --snapshot --trigger 'cpu>80:2' -o /var/tmp/spike.data\n",
	.options = (const struct option_use *const[]){ target_options, sampling_options,
						       own_options, help_options, NULL },
	.missing = missing,
	.takes_command = true,
	.run = run,
};
