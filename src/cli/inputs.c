/* Loading the files that a command is to read. */
#include "cli/commands.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "archive/source.h"
#include "base/suggest.h"
#include "base/when.h"
#include "cli/allocator.h"
#include "history/selection.h"
#include "session/cuts.h"
#include "source/file.h"

#define PROGRESS_AFTER (300 * MILLISECOND)
#define PROGRESS_EVERY (100 * MILLISECOND)
#define LARGE_INPUT (32 * MIB)

const struct option_use file_filter_options[] = {
	{ 0, "Which samples:" }, { 'e', "event:file" }, { 0, "time" },
	{ 'p', "pid:file" },	 { 't', "tid" },	{ 'K', "hide-kernel" },
	{ 'd', "dsos" },	 { 'S', "symbols" },	{ 0, "native" },
	{ 0, "wall" },		 { 0, "fold-kernel" },	{ 0, "fold-libraries" },
	{ 0, "blame" },		 { 0, "slower-than" },	{},
};

static volatile sig_atomic_t interrupted;

static void interrupt(UNUSED int number)
{
	interrupted = true;
}

static void show_progress(const struct session *session)
{
	struct source_progress progress = source_progress(session);

	fprintf(stderr, "\rptop: loading: %s", format_size(progress.read).text);
	if (progress.size)
		fprintf(stderr, " of %s (%.0f%%)", format_size(progress.size).text,
			percent(progress.read, progress.size));
	fputs("; Ctrl-C stops    ", stderr);
}

static struct error *load_until_interrupted(struct session *session)
{
	uint64_t next_progress = isatty(STDERR_FILENO) ? clock_now() + PROGRESS_AFTER : UINT64_MAX;
	/*
	 * In a pipeline, Ctrl-C is for the recorder, which then ends the pipe. A second one ends
	 * ptop.
	 */
	bool is_pipe = !source_progress(session).size, has_shown = false;
	char *heap_end =
		source_progress(session).size >= LARGE_INPUT ? grow_heap_in_large_steps() : NULL;
	struct error *error = NULL;

	while (!error && source_progress(session).is_loading) {
		if (heap_end)
			heap_end = advise_new_heap(heap_end);
		if (clock_now() >= next_progress) {
			show_progress(session);
			has_shown = true;
			next_progress = clock_now() + PROGRESS_EVERY;
		}
		if (interrupted && !is_pipe)
			error = error_code(EINTR, "loading %s was interrupted",
					   session_name(session));
		else
			error = source_load_step(session);
	}
	if (has_shown)
		fprintf(stderr, "\r%70s\r", "");
	return error;
}

static struct error *load(struct session *session)
{
	struct sigaction once = { .sa_handler = interrupt, .sa_flags = SA_RESETHAND }, before;

	sigaction(SIGINT, &once, &before);

	struct error *error = load_until_interrupted(session);

	sigaction(SIGINT, &before, NULL);
	return error;
}

static struct error *load_file(struct workspace *workspace, const char *path,
			       const struct session_options *options)
{
	struct session *session;

	if (!strcmp(path, "-") && isatty(STDIN_FILENO))
		return error_usage(
			"-i - reads a perf.data from a pipe, but standard input is a terminal");
	TRY(session_open_file(workspace, path, options, &session));
	TRY(load(session));
	return session_advise_on_stacks(session);
}

static struct error *find_range(const struct session *session, const char *time,
				struct time_range *range)
{
	*range = ALL_TIME;
	if (!time)
		return NULL;
	return parse_clock_range(time, session_wall_range(session), clock_read(CLOCK_REALTIME),
				 range);
}

struct error *open_archive_input(struct workspace *workspace, struct settings *settings)
{
	struct session *session;

	TRY(prepare_to_read(settings, true));

	struct error *error = session_open_archive(workspace, settings->inputs.items[0],
						   &settings->live.session, &session);

	if (!error)
		return find_range(session, settings->time, &settings->range);
	say_session_notes(workspace);
	return error;
}

/* Sums have no CPUs, unless they are made for the purpose. */
static bool needs_cpus(const struct settings *settings)
{
	uint32_t keys = sort_keys_mask(&settings->report.keys) | sort_keys_mask(&settings->ui.keys);

	return settings->filter.has_cpus || keys & KEY_BIT(SORT_CPU);
}

/* Where two inputs overlap, it takes the CPUs to tell what one of them has watched. */
static bool is_summed_over_some_cpus(const struct session *session)
{
	const struct recording *recording = &session->recording;

	return session_is_summed(session) && recording->cpus_watched &&
	       recording->cpus_watched < recording->cpus_online;
}

static struct error *load_archive(struct workspace *workspace, struct settings *settings,
				  const char *path, const char *time, bool is_alone)
{
	struct source_view view = { .needs_samples = settings->needs_samples || settings->blame ||
						     settings->filter.slower_than || !is_alone,
				    .needs_cpus = needs_cpus(settings) };
	/* Seconds count from the earliest input, which may turn out to be another. */
	bool has_unknown_edges = !is_alone && time && !range_is_by_clock(time);
	struct session *session;

	TRY(session_open_archive(workspace, path, &settings->live.session, &session));
	TRY(find_range(session, time, view.ranges));
	if (has_unknown_edges)
		view.ranges[0].from = 0;
	if (settings->widen_range)
		view.ranges[1] = settings->widen_range(view.ranges[0]);
	TRY(source_seek(&session, &view, load));
	if (!is_alone && !view.needs_cpus && is_summed_over_some_cpus(session)) {
		view.needs_cpus = true;
		TRY(source_seek(&session, &view, load));
	}
	if (!has_unknown_edges || !session_is_summed(session))
		return NULL;
	return text_vector_note(&session->notes,
				"the ends of this time in %s may be off by %s; with --time by the "
				"clock they are exact",
				path, format_duration(session_time_resolution(session)).text);
}

/* Recordings of several hosts or boots share no axis, so each is cut to the time by itself. */
static struct error *select_by_clock(struct session *const *sessions, size_t count,
				     const char *time, struct time_range *range)
{
	struct time_range wall;

	TRY(sessions_find_wall_range(sessions, count, time, &wall));
	if (sessions_wall_time(sessions, count, 0)) {
		*range = sessions_range_of_wall(sessions, count, wall);
		return NULL;
	}
	for (size_t i = 0; i < count; i++)
		history_narrow(&sessions[i]->history, session_range_of_wall(sessions[i], wall));
	*range = ALL_TIME;
	return NULL;
}

static struct error *load_paths(struct workspace *workspace, struct settings *settings,
				const text_vector *paths, const char *time,
				struct time_range *range)
{
	bool is_by_clock = time && range_is_by_clock(time);
	struct session_options options = settings->live.session;
	size_t first = workspace->sessions.count;

	TRY(parse_seconds_range(is_by_clock ? NULL : time, range));
	options.begins_at_first_sample |= range->from || range->to != UINT64_MAX;
	vector_for_each(path, paths)
		TRY(is_archive(*path)
			    ? load_archive(workspace, settings, *path, time, paths->count == 1)
			    : load_file(workspace, *path, &options));

	struct session *const *sessions = workspace->sessions.items + first;

	TRY(sessions_line_up(sessions, paths->count));
	return is_by_clock ? select_by_clock(sessions, paths->count, time, range) : NULL;
}

struct error *load_selection(struct workspace *workspace, struct settings *settings,
			     text_vector inputs, const char *time, struct time_range *range)
{
	AUTO(text_vector_free) text_vector paths = {};

	vector_for_each(input, &inputs)
		TRY(expand_input(&paths, *input));

	struct error *error = load_paths(workspace, settings, &paths, time, range);

	if (error)
		say_session_notes(workspace);
	return error;
}

struct error *prepare_to_read(struct settings *settings, bool needs_stacks)
{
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
	settings->live.session.leaves_only =
		!needs_stacks && !settings->blame && !filter_folds_stacks(&settings->filter);
	settings->live.session.chosen_event = settings->capture.events;
	return NULL;
}

struct error *load_inputs(struct workspace *workspace, struct settings *settings, bool needs_stacks)
{
	TRY(prepare_to_read(settings, needs_stacks));
	return load_selection(workspace, settings, settings->inputs, settings->time,
			      &settings->range);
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

/* The options that choose tasks are about the waiters, and all others about the causes. */
static struct error *ask_for_causes(struct settings *settings, struct query *query)
{
	struct filter *filter = &settings->filter;
	struct blamed_waits blame = { .name = (char *)settings->blame,
				      .waiters = { .pids = filter->pids,
						   .tids = filter->tids,
						   .comms = filter->comms,
						   .slower_than = filter->slower_than,
						   .has_cpus = filter->has_cpus,
						   .cpus = filter->cpus },
				      .includes_callees = true };

	if (!*settings->blame)
		return error_usage("--blame needs a function, or '*' for all waits");
	if (settings->wall ||
	    (settings->capture.events && strcmp(settings->capture.events, WAIT_EVENT) != 0))
		return error_usage("--blame is about the event " WAIT_EVENT ", and takes no other");
	if (failed(find_event(query, WAIT_EVENT, &query->event)))
		return error_new("%s has no waits to blame; record with --off-cpu",
				 session_name(query->sessions[0]));
	for (size_t i = 0; i < query->session_count; i++)
		if (session_is_summed(query->sessions[i]))
			return error_new(
				"so long a time of %s is loaded as sums, which do not tell "
				"what ran when; choose a shorter --time for --blame",
				session_name(query->sessions[i]));
	TRY(filter_set_blame(filter, &blame));
	filter->pids.count = filter->tids.count = 0;
	filter->has_cpus = false;
	filter->slower_than = 0;
	text_vector_free(&filter->comms);
	return NULL;
}

struct error *check_has_calls(const struct query *query)
{
	for (size_t i = 0; i < query->session_count; i++)
		if (recording_find_event(&query->sessions[i]->recording, CALL_EVENT) != UINT32_MAX)
			return NULL;
	return error_new("%s has no timed calls; record with --calls FUNCTION",
			 session_name(query->sessions[0]));
}

static struct error *add_if_without_cpu(void *time, const struct entry *wait)
{
	if (wait->cpu == UNKNOWN_CPU)
		*(uint64_t *)time += wait->period;
	return NULL;
}

/* A wait gets its CPU when it ends, and a filter must not lose the others silently. */
static struct error *tell_of_waits_without_cpu(const struct query *query)
{
	uint64_t time = 0;

	for (size_t i = 0; i < query->session_count; i++) {
		AUTO(selection_deinit) struct selection selection;

		TRY(selection_init(&selection, &query->sessions[i]->history, query->range,
				   SELECT_WAITS));
		TRY(selection_visit_all_spans(&selection, add_if_without_cpu, &time));
	}
	if (!time)
		return NULL;
	return text_vector_note(&query->sessions[0]->notes,
				"-C leaves out %s of waits that have no CPU, as they were not seen "
				"to end; --sort cpu shows them as CPU -1",
				format_duration(time).text);
}

static struct error *choose_event(struct settings *settings, struct query *query)
{
	if (settings->blame)
		return ask_for_causes(settings, query);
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
	if (settings->filter.slower_than)
		TRY(check_has_calls(query));
	TRY(choose_event(settings, query));
	if (!filter_before_blame(query->filter)->has_cpus || !event_has_waits(query->event.event))
		return NULL;
	return tell_of_waits_without_cpu(query);
}
