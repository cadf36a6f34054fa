/* Loading the files that a command is to read. */
#include "cli/commands.h"

#include "session/cuts.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/suggest.h"
#include "session/file.h"

#define PROGRESS_AFTER (300 * MILLISECOND)
#define PROGRESS_EVERY (100 * MILLISECOND)

const struct option_use file_filter_options[] = {
	{ 0, "Which samples:" }, { 'e', "event" },	 { 0, "time" },	       { 'p', "pid" },
	{ 't', "tid" },		 { 'K', "hide-kernel" }, { 'd', "dsos" },      { 'S', "symbols" },
	{ 0, "native" },	 { 0, "wall" },		 { 0, "fold-kernel" }, {},
};

static volatile sig_atomic_t interrupted;

static void interrupt(UNUSED int number)
{
	interrupted = true;
}

static void show_progress(const struct session *session)
{
	struct perfdata_progress progress = session_load_progress(session);

	fprintf(stderr, "\rptop: loading: %s", format_size(progress.read).text);
	if (progress.size)
		fprintf(stderr, " of %s (%.0f%%)", format_size(progress.size).text,
			percent(progress.read, progress.size));
	fputs("; Ctrl-C stops    ", stderr);
}

static struct error *load(struct session *session)
{
	uint64_t next_progress = isatty(STDERR_FILENO) ? clock_now() + PROGRESS_AFTER : UINT64_MAX;
	/*
	 * In a pipeline, Ctrl-C is for the recorder, which then ends the pipe. A second one ends
	 * ptop.
	 */
	bool is_pipe = !session_load_progress(session).size, done = false, has_shown = false;
	struct error *error = NULL;

	while (!error && !done && (is_pipe || !interrupted)) {
		error = session_load_more(session, &done);
		if (!error && !done && clock_now() >= next_progress) {
			show_progress(session);
			has_shown = true;
			next_progress = clock_now() + PROGRESS_EVERY;
		}
	}
	if (has_shown)
		fprintf(stderr, "\r%70s\r", "");
	return error || done
		       ? error
		       : error_code(EINTR, "loading %s was interrupted", session_name(session));
}

static struct error *load_all(struct workspace *workspace, const text_vector *paths,
			      const struct session_options *options)
{
	struct session *session;

	vector_for_each(path, paths) {
		if (!strcmp(*path, "-") && isatty(STDIN_FILENO))
			return error_usage("-i - reads a perf.data from a pipe, but standard input "
					   "is a terminal");
		TRY(session_open_file(workspace, *path, options, &session));
		TRY(load(session));
		TRY(session_advise_on_stacks(session));
	}
	return NULL;
}

struct error *load_inputs(struct workspace *workspace, struct settings *settings, bool needs_stacks)
{
	struct sigaction once = { .sa_handler = interrupt, .sa_flags = SA_RESETHAND }, before;

	if (settings->capture.has_user || settings->capture.cgroup)
		return error_usage("-u and -G choose what to sample, and do not apply to a file; "
				   "try --sort cgroup");
	if (settings->process_names.count)
		return error_usage("for a file, -p takes pids; --comms %s selects by name",
				   settings->process_names.items[0]);
	if (!settings->inputs.count)
		TRY(text_vector_add(&settings->inputs, DEFAULT_FILE, strlen(DEFAULT_FILE)));
	/* For a file, a target selects among its samples. */
	vector_for_each(pid, &settings->capture.pids)
		TRY(vector_push(&settings->filter.pids, *pid));
	vector_for_each(tid, &settings->capture.tids)
		TRY(vector_push(&settings->filter.tids, *tid));
	settings->live.session.leaves_only = !needs_stacks;
	settings->live.session.chosen_event = settings->capture.events;
	settings->live.session.begins_at_first_sample =
		settings->range.from || settings->range.to != UINT64_MAX;
	sigaction(SIGINT, &once, &before);

	struct error *error = load_all(workspace, &settings->inputs, &settings->live.session);

	sigaction(SIGINT, &before, NULL);
	if (!error && !settings->compares_inputs)
		error = workspace_line_up(workspace);
	if (error)
		say_session_notes(workspace);
	return error;
}

/* "cycles" also finds "cycles:u". */
static struct error *find_event(const struct query *query, const char *name,
				struct event_choice *choice)
{
	AUTO_VECTOR event_choices events = {};
	struct suggestion suggestion = suggestion_for(name);

	TRY(events_of_sessions(query->sessions, query->session_count, &events));
	for (int exact = true; exact >= 0; exact--) {
		vector_for_each(event, &events) {
			const char *known = event->event->name;

			if (starts_with(known, name) &&
			    (!known[strlen(name)] || (!exact && known[strlen(name)] == ':'))) {
				*choice = *event;
				return NULL;
			}
			suggestion_consider(&suggestion, known);
		}
	}
	return error_new("%s has no event '%s'%s", session_name(query->sessions[0]), name,
			 suggestion.hint);
}

struct error *query_of_settings(struct workspace *workspace, struct settings *settings,
				struct query *query)
{
	*query = (struct query){
		.sessions = workspace->sessions.items,
		.session_count = workspace->sessions.count,
		.range = settings->range,
		.filter = &settings->filter,
		.inlines = settings->ui.inlines,
	};

	uint64_t end = sessions_range(query->sessions, query->session_count).to;

	if (query->range.from && query->range.from >= end)
		TRY(text_vector_note(&query->sessions[0]->notes,
				     "--time starts after the recording's end, at %s; it counts "
				     "from the first sample",
				     format_duration(end).text));
	if (settings->wall ||
	    (settings->capture.events && !strcmp(settings->capture.events, wall_event.name))) {
		query->event.event = &wall_event;
		for (size_t i = 0; i < query->session_count; i++)
			if (event_position_in(query->sessions[i], query->event) == UINT32_MAX)
				return error_new("%s has no waits, so it has no wall time; record "
						 "with --off-cpu",
						 session_name(query->sessions[i]));
		return NULL;
	}
	return settings->capture.events ? find_event(query, settings->capture.events, &query->event)
					: NULL;
}
