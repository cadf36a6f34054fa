/* Plain ptop: the screen, live or over files, or tables where there is no terminal. */
#include "cli/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "archive/source.h"
#include "base/write_queue.h"

#define DEFAULT_STDIO_ROWS 20
#define ARCHIVE_WINDOW (60 * SECOND)
#define SYMBOL_PATIENCE (300 * MILLISECOND)

static struct error *print_table(struct monitor *monitor, struct settings *settings,
				 uint64_t window, struct write_queue *queue)
{
	AUTO_BUFFER struct buffer text = {};
	uint64_t end = history_range(&monitor->live->history).to;
	struct query query = { &monitor->live, 1, .range = { saturating_sub(end, window), end },
			       .filter = &settings->filter, .inlines = settings->ui.inlines };

	if (settings->wall)
		query.event.event = &wall_event;
	TRY(report_histogram(&query, &settings->report, &text));
	if (settings->live.timed_functions.count && settings->report.format == SHEET_TEXT) {
		buffer_u8(&text, '\n');
		TRY(report_calls(&query, &settings->report, &text));
	}
	buffer_fill(&text, '\n', settings->report.format == SHEET_TEXT);
	TRY(write_buffer(queue->fd, queue->name, &text));
	return write_queue_send(queue);
}

static struct error *run_tables(struct monitor *monitor, struct settings *settings, int *status)
{
	AUTO(write_queue_close) struct write_queue queue = WRITE_QUEUE_CLOSED;
	struct monitor_news news = {};
	uint64_t due = settings->ui.delay;

	if (settings->report.format == SHEET_TEXT && !settings->report.max_rows)
		settings->report.max_rows = DEFAULT_STDIO_ROWS;
	TRY(write_queue_open(&queue, STDOUT_FILENO, "standard output"));
	TRY(monitor_catch_signals(monitor, false));
	TRY(start_sampling(monitor, settings, -1));
	say_notes(&monitor->live->notes);
	settings->report.can_wait = false;
	while (session_is_growing(monitor->live) && !news.signal) {
		uint64_t end = history_range(&monitor->live->history).to;

		if (end >= due &&
		    (end >= due + SYMBOL_PATIENCE || !binaries_loading(monitor->live->binaries))) {
			/* A table that nobody could read is left out. The history has it all. */
			if (!write_queue_backlog(&queue))
				TRY(print_table(monitor, settings, settings->ui.window, &queue));
			due += ROUND_UP(end - due + 1, settings->ui.delay);
		}
		TRY(monitor_turn(monitor, -1, write_queue_awaited_fd(&queue), UINT64_MAX, &news));
		TRY(write_queue_send(&queue));
		if (news.has_saved && !note_saved(settings, &news.save))
			*status = EXIT_FAILURE;
		say_notes_unless_stalled(&settings->notes);
		say_notes_unless_stalled(&monitor->live->notes);
	}
	TRY(monitor_stop(monitor));
	if (news.signal)
		return write_queue_drain(&queue);
	settings->report.can_wait = true;
	if (live_target_gone(monitor->live) || monitor->command.exited)
		say("the target has exited; the last table is of the whole run");
	TRY(print_table(monitor, settings, WINDOW_ALL, &queue));
	TRY(write_queue_drain(&queue));
	return say_advice(&monitor->workspace);
}

struct command_log {
	struct path path;
	int fd;
};

/* Shows the end of what the command wrote while the screen was up. */
static void replay_command_output(struct command_log *file)
{
	AUTO_CLOSE int fd = file->fd;
	off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);

	if (fd < 0)
		return;
	lseek(fd, (off_t)saturating_sub(size, COMMAND_OUTPUT_END), SEEK_SET);

	bool is_shown = !failed(copy_file(fd, STDOUT_FILENO, "standard output")) || !size;

	if (size > (off_t)(COMMAND_OUTPUT_START + COMMAND_OUTPUT_END) &&
	    !ftruncate(fd, COMMAND_OUTPUT_START))
		say("the first %s of the command's output, which is the limit, is in %s",
		    format_size(COMMAND_OUTPUT_START).text, file->path.text);
	else if (!is_shown || size > (off_t)COMMAND_OUTPUT_END)
		say("the command's whole output is in %s", file->path.text);
	else
		unlink(file->path.text);
}

static struct error *show_screen(struct monitor *monitor, struct settings *settings, int *status)
{
	struct ui_options *ui = &settings->ui;
	int signal = 0;

	ui->keys = settings->report.keys;
	ui->pools_threads = !settings->chose_keys;
	ui->columns |= settings->report.show_samples ? COLUMN_SAMPLES : 0;
	ui->range = settings->range;
	ui->percent_limit = settings->report.percent_limit;
	ui->probe_budget = settings->live.probe_budget / 100;
	ui->max_rows = settings->report.max_rows;
	ui->filter = &settings->filter;
	ui->notes = &settings->notes;

	struct error *error = ui_run(monitor, ui, &signal);

	if (signal && signal != SIGINT)
		*status = 128 + signal;
	say_notes(&settings->notes);
	say_session_notes(&monitor->workspace);
	if (!error)
		return monitor_stop(monitor);
	error_free(monitor_stop(monitor));
	return error;
}

/* The screen opens on the most particular thing that was asked for. Gives NULL for none. */
static const struct event *first_live_event(const struct recording *recording,
					    const struct settings *settings)
{
	static const char *const names[] = { CALL_EVENT, HEAP_EVENT, MEMORY_EVENT, WAIT_EVENT };

	if (settings->wall || settings->filter.slower_than)
		return &wall_event;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		uint32_t position = recording_find_event(recording, names[i]);

		if (position != UINT32_MAX)
			return &recording->events.items[position];
	}
	return NULL;
}

static struct error *run_live_screen(struct monitor *monitor, struct settings *settings,
				     int *status)
{
	AUTO(replay_command_output)
	struct command_log output = { path_format("%s/ptop-output-XXXXXX", temporary_directory()),
				      -1 };

	if (*settings->arguments &&
	    (output.fd = mkostemp(output.path.text, O_APPEND | O_CLOEXEC)) < 0)
		return error_system(errno, "cannot create %s for the command's output",
				    output.path.text);
	settings->ui.command_output = output.fd;
	settings->live.has_screen = true;
	TRY(monitor_catch_signals(monitor, true));
	TRY(start_sampling(monitor, settings, output.fd));
	settings->ui.event.event = first_live_event(&monitor->live->recording, settings);

	struct error *error = show_screen(monitor, settings, status);

	command_end(&monitor->command, SIGTERM);
	return error;
}

static struct error *run_file_screen(struct monitor *monitor, struct settings *settings,
				     int *status)
{
	struct query query;

	if (settings->inputs.count == 1 && is_archive(settings->inputs.items[0]))
		TRY(open_archive_input(&monitor->workspace, settings));
	else
		TRY(load_inputs(&monitor->workspace, settings, true));
	TRY(query_of_settings(&monitor->workspace, settings, &query));
	settings->ui.event = query.event;
	if (!settings->chose_window)
		settings->ui.window = source_seeks(query.sessions[0]) ? ARCHIVE_WINDOW : WINDOW_ALL;
	monitor->saver.session = query.sessions[0];
	monitor->saver.config = saver_config_of(settings);
	monitor->takes_snapshots = query.session_count == 1;
	TRY(monitor_catch_signals(monitor, true));
	return show_screen(monitor, settings, status);
}

static struct error *check_usage(const struct settings *settings, bool has_screen)
{
	if (settings->inputs.count && *settings->arguments)
		return error_usage("-i reads a file, so there is no use for the command '%s'",
				   *settings->arguments);
	if (!settings->inputs.count && settings->time)
		return error_usage("--time selects part of a file, so it needs -i; live, use "
				   "--window, or [ and ]");
	if (!settings->inputs.count && settings->blame)
		return error_usage(
			"--blame reads a recording, so it needs -i; live, press w and then u");
	if (!settings->inputs.count && settings->filter.slower_than &&
	    !settings->live.timed_functions.count)
		return error_usage("--slower-than goes by timed calls, so it needs --calls or -i");
	if (!strcmp(settings->output, "-") && has_screen)
		return error_usage(
			"-o - would write a perf.data over the screen; use 'ptop record -o -'");
	return NULL;
}

static struct error *run(struct settings *settings, int *status)
{
	AUTO(monitor_deinit) struct monitor monitor;

	TRY(monitor_init(&monitor));
	TRY(choose_report_format(settings));

	bool has_screen = !settings->stdio && !settings->format && ui_is_possible();

	settings->output = settings->output ?: DEFAULT_FILE;
	TRY(check_usage(settings, has_screen));
	if (settings->zero)
		settings->ui.window = settings->ui.delay;
	if (!has_screen)
		say_notes(&settings->notes);
	if (settings->inputs.count && !has_screen)
		return run_report(settings, status);
	monitor.takes_snapshots = true;

	struct error *error = (settings->inputs.count ? run_file_screen
			       : has_screen	      ? run_live_screen
						      : run_tables)(&monitor, settings, status);

	if (!finish_saves(settings, &monitor.saver))
		*status = EXIT_FAILURE;
	return error;
}

static const struct option_use own_options[] = {
	{ 0, "What to show:" },
	{ 'i', "input" },
	{ 0, "window" },
	{ 0, "time" },
	{ 's', "sort" },
	{ 0, "comms" },
	{ 0, "dsos" },
	{ 0, "symbols" },
	{ 0, "percentage" },
	{ 0, "wall" },
	{ 0, "blame" },
	{ 0, "slower-than" },
	{ 0, "fold-kernel" },
	{ 0, "fold-libraries" },
	{ 'K', "hide-kernel" },
	{ 'U', "hide-user" },
	{ 0, "children" },
	{ 0, "no-children" },
	{ 0, "inline" },
	{ 0, "no-inline" },
	{ 0, "percent-limit" },
	{ 0, "How to show it:" },
	{ 'd', "delay" },
	{ 'z', "zero" },
	{ 'n', "show-nr-samples" },
	{ 'E', "entries" },
	{ 0, "columns" },
	{ 0, "stdio" },
	{ 0, "tui" },
	{ 0, "format" },
	{ 0, "color" },
	{ 0, "no-color" },
	{ 0, "mouse" },
	{ 0, "no-mouse" },
	{ 0, "cmdlines" },
	{},
};

static const struct option_use version_options[] = { { 'V', "version" }, {} };

static const struct missing_option missing[] = {
	{ 'b', "branch-any", NULL },
	{ 'j', "branch-filter", NULL },
	{ 0, "branch-history", NULL },
	{ 'D', "dump-symtab", NULL },
	{ 'f', "count-filter", "use --percent-limit" },
	{ 'k', "vmlinux", "add it with 'ptop buildid-cache --add'" },
	{ 0, "ignore-vmlinux", NULL },
	{ 0, "kallsyms", NULL },
	{ 'M', "disassembler-style", NULL },
	{ 'r', "realtime", "run ptop under chrt" },
	{ 'v', "verbose", "press i on a row" },
	{ 'w', "column-widths", NULL },
	{ 0, "no-inherit", "-t watches threads without their children" },
	{ 0, "addr2line", NULL },
	{ 0, "objdump", "ptop disassembles by itself" },
	{ 0, "all-cgroups", "use --sort cgroup" },
	{ 0, "asm-raw", NULL },
	{ 0, "demangle", "names are always demangled" },
	{ 0, "no-demangle", NULL },
	{ 0, "demangle-kernel", "names are always demangled" },
	{ 0, "fields", "use --columns and --sort" },
	{ 0, "force", NULL },
	{ 0, "group", NULL },
	{ 0, "group-sort-idx", NULL },
	{ 0, "hierarchy", "the Threads and Tree views are such" },
	{ 0, "ignore-callees", NULL },
	{ 0, "max-stack", NULL },
	{ 0, "namespaces", NULL },
	{ 0, "no-bpf-event", NULL },
	{ 0, "num-thread-synthesize", NULL },
	{ 0, "pfm-events", NULL },
	{ 0, "prefix", NULL },
	{ 0, "prefix-strip", NULL },
	{ 0, "proc-map-timeout", NULL },
	{ 0, "raw-trace", NULL },
	{ 0, "show-on-off-events", NULL },
	{ 0, "show-total-period", "--format tsv has it" },
	{ 0, "source", "press a on a row" },
	{ 0, "no-source", NULL },
	{ 0, "stitch-lbr", NULL },
	{ 0, "switch-off", NULL },
	{ 0, "switch-on", NULL },
	{ 0, "sym-annotate", "press a on a row" },
	{ 0, "symfs", NULL },
	{ 0, "filter", NULL },
	{},
};

const struct subcommand top_command = {
	.name = "",
	.synopsis = "[OPTIONS] [-- COMMAND...]",
	.summary = "a live profiler with a rewind button",
	.examples =
		"  ptop                      what burns CPU on this machine? (h shows the keys)\n"
		"  ptop -p 4121              one process, with its threads and children\n"
		"  ptop -- ./server --fast   a command\n"
		"  ptop -i perf.data         the same views over a file\n",
	.options =
		(const struct option_use *const[]){ target_options, sampling_options, own_options,
						    help_options, version_options, NULL },
	.missing = missing,
	.takes_command = true,
	.run = run,
};
