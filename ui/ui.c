/* The terminal program's loop. */
#include "ui/app.h"

#include <signal.h>
#include <stdarg.h>

#define MESSAGE_TIME (8 * SECOND)
/* Names that arrive are shown this soon, and refreshing never takes more than a part of the time.
 */
#define SOONEST_REFRESH (20 * MILLISECOND)
#define REFRESH_DUTY 5
#define LONGEST_REST SECOND
/* A held key must not keep the rings waiting. */
#define KEY_TIME_PER_TURN (40 * MILLISECOND)

void tell(struct app *app, enum style style, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(app->message_text, sizeof(app->message_text), format, arguments);
	va_end(arguments);
	app->message_style = style;
	app->message_until = style == STYLE_ERROR ? UINT64_MAX : clock_now() + MESSAGE_TIME;
	mark_stale(app, STALE_SCREEN);
}

static void tell_notes(struct app *app)
{
	AUTO_BUFFER struct buffer text = {};

	vector_for_each(note, app->options.notes)
		buffer_printf(&text, "%s%s", text.size ? "; " : "", *note);
	vector_for_each(session, &app->monitor->workspace.sessions)
		vector_for_each(note, &(*session)->notes)
			buffer_printf(&text, "%s%s", text.size ? "; " : "", *note);
	if (text.size) {
		tell(app, STYLE_WARNING, "%s", buffer_text(&text));
		app->message_until = UINT64_MAX;
	}
}

static struct error *choose_first_event(struct app *app)
{
	const struct workspace *workspace = &app->monitor->workspace;

	TRY(events_of_sessions(workspace->sessions.items, workspace->sessions.count, &app->events));
	if (!app->events.count)
		return error_new("%s has no events to show", first_session(app)->path);
	for (size_t i = app->events.count; i--;)
		if (app->options.event.event
			    ? app->options.event.event == app->events.items[i].event
			    : event_has_samples(workspace->sessions.items,
						workspace->sessions.count, app->events.items[i]))
			app->event = i;
	return NULL;
}

static struct error *app_init(struct app *app, struct monitor *monitor,
			      const struct ui_options *options)
{
	static const struct view_type *const types[VIEW_COUNT] = { &top_view,	   &threads_view,
								   &tree_view,	   &flame_view,
								   &counters_view, &diff_view,
								   &annotate_view };

	*app = (struct app){
		.monitor = monitor,
		.options = *options,
		.window.live_length = options->window,
		.order = { .by = ORDER_SELF, .percent_limit = options->percent_limit },
		.staleness = STALE_TIMELINE,
		.drag_from = -1,
	};
	for (size_t i = 0; i < VIEW_COUNT; i++)
		app->views[i].type = types[i];
	choose_view(app);
	TRY(filter_copy(&app->filter, options->filter));
	TRY(choose_first_event(app));
	if (options->range.from || options->range.to != UINT64_MAX)
		window_freeze_on(&app->window, options->range, app_history(app));
	tell_notes(app);
	TRY(terminal_open(&app->terminal, options->colour, options->mouse));
	keyboard_init();
	return NULL;
}

static void app_deinit(struct app *app)
{
	terminal_close(&app->terminal);
	error_free(finish_exports(app));
	while (app->annotated.count)
		close_annotation(app);
	forget_answers(app);
	drop_baseline(app);
	for (size_t i = 0; i < VIEW_COUNT; i++)
		view_deinit(&app->views[i]);
	dialog_close(&app->dialog);
	timeline_deinit(&app->timeline);
	filter_deinit(&app->filter);
	text_vector_free(&app->message);
	vector_free(&app->events);
	vector_free(&app->hotspots);
	vector_free(&app->annotated);
	vector_free(&app->thread_items);
	vector_free(&app->flame.cells);
	vector_free(&app->flame.path);
	text_vector_free(&app->flame.branch);
}

static void handle_end(struct app *app)
{
	const struct command *command = &app->monitor->command;
	const char *output = app->options.command_output >= 0 &&
					     lseek(app->options.command_output, 0, SEEK_END) > 0
				     ? "; o shows its output"
				     : "";

	if (command->pid && command_has_exited(&app->monitor->command))
		tell(app, STYLE_WARNING, "%s has exited with status %d%s", command->name,
		     command->status, output);
	else
		tell(app, STYLE_WARNING,
		     live_target_gone(app->monitor->live) ? "the target has exited"
							  : "sampling has ended");
	app->message_until = UINT64_MAX;
	app->window.live_length = WINDOW_ALL;
	app->window.counts_from_mark = false;
	mark_stale(app, STALE_PROFILE);
}

static void handle_signal(struct app *app, int number, int *ending_signal)
{
	if (number == SIGTSTP)
		terminal_suspend(&app->terminal);
	else if (number == SIGWINCH)
		terminal_resize();
	else
		app->is_done = (*ending_signal = number);
	mark_stale(app, STALE_LINES);
}

/* A key that fails has its say on the screen; the history is too precious to exit over it. */
static struct error *handle_keys(struct app *app)
{
	uint64_t deadline = clock_now() + KEY_TIME_PER_TURN;
	bool is_ahead_of_screen = TAKE_OR(app->has_keys_waiting, false) || !app->profile.is_counted;

	for (int count = 0, key; !app->is_done && (key = keyboard_read(&app->keyboard)) != ERR;
	     count++) {
		/* A key means what it would on the screen that the keys before it lead to. */
		if ((count || is_ahead_of_screen) && !app->prompt)
			TRY(refresh_lines(app));

		struct error *error = key == KEY_MOUSE ? handle_mouse(app, app->keyboard.mouse)
						       : handle_key(app, key);

		if (error)
			tell(app, STYLE_ERROR, "%s", error->message);
		error_free(error);
		/* Keys that ncurses has already read make no input for the next turn to wake on. */
		if ((app->has_keys_waiting = clock_now() > deadline))
			break;
	}
	return NULL;
}

/* When names have changed or samples have come, the time at which to show them. */
static uint64_t next_refresh(const struct app *app, enum staleness *staleness)
{
	uint64_t rest = app->refreshed_at +
			CLAMP(app->refresh_cost * REFRESH_DUTY, SOONEST_REFRESH, LONGEST_REST);
	uint64_t shown = app->timeline.range.to, end = app_history(app).to,
		 delay = app->options.delay;
	bool is_pending =
		app->profile.scan.is_pending ||
		(app->annotated.count && vector_last(&app->annotated)->annotation.is_pending);

	*staleness = STALE_PROFILE;
	if (refresh_is_unfinished(app))
		return UINT64_MAX;
	if (workspace_epoch(&app->monitor->workspace) != app->epoch) {
		if (is_pending || clock_now() >= app->refreshed_at + delay)
			return rest;
		if (!is_sampling(app))
			return app->refreshed_at + delay;
	}
	/* At first there is nothing to keep steady, and every reason to show something. */
	if (end == shown ||
	    (end / delay == shown / delay && (app->profile.samples || end > SECOND)))
		return UINT64_MAX;
	*staleness = app->window.is_frozen ? STALE_SCREEN : STALE_WINDOW;
	return rest;
}

static struct error *show(struct app *app)
{
	if (!app->staleness)
		return NULL;
	TRY(refresh_model(app));
	if (spool_backlog(&app->terminal.spool))
		return NULL;
	draw_screen(app);
	app->staleness = FRESH;
	return NULL;
}

static struct error *turn(struct app *app, int *ending_signal)
{
	struct monitor_news news;
	enum staleness staleness;
	uint64_t refresh_at = next_refresh(app, &staleness), now = clock_now();
	uint64_t deadline = MIN(refresh_at, *app->message_text ? app->message_until : UINT64_MAX);

	if (now >= deadline) {
		if (*app->message_text && now >= app->message_until) {
			*app->message_text = '\0';
			mark_stale(app, STALE_SCREEN);
		}
		if (now >= refresh_at)
			TRY(refresh_unasked(app, staleness));
		hint_at_broken_stacks(app);
		return show(app);
	}
	trim_command_output(app);
	/* A command can outlast sampling, and then nothing else would end the wait. */
	if (app->options.command_output >= 0)
		deadline = MIN(deadline, now + SECOND);
	TRY(monitor_turn(app->monitor, STDIN_FILENO, spool_awaited_fd(&app->terminal.spool),
			 refresh_is_unfinished(app) || app->has_keys_waiting ? 0 : deadline,
			 &news));
	error_free(spool_send(&app->terminal.spool));
	news.has_input |= app->has_keys_waiting;
	if (news.input_closed)
		news.signal = SIGHUP;
	if (news.signal)
		handle_signal(app, news.signal, ending_signal);
	if (news.triggered)
		tell(app, STYLE_WARNING, "the trigger fired; saving in a second");
	if (news.has_saved)
		handle_saved(app, &news.save);
	if (news.has_ended)
		handle_end(app);
	if (news.has_input && !app->is_done)
		TRY(handle_keys(app));
	else if (refresh_is_unfinished(app) && app->staleness < STALE_LINES)
		TRY(refresh_more(app));
	return app->is_done ? NULL : show(app);
}

struct error *ui_run(struct monitor *monitor, const struct ui_options *options, int *signal)
{
	AUTO(app_deinit) struct app app;

	TRY(app_init(&app, monitor, options));
	TRY(refresh_lines(&app));
	TRY(show(&app));
	while (!app.is_done)
		TRY(turn(&app, signal));
	terminal_close(&app.terminal);
	return finish_exports(&app);
}
