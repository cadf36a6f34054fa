/* The terminal program's loop. */
#include "ui/app.h"

#include <signal.h>

#include "ui/command_output.h"
#include "ui/views/annotate.h"

/* Long work is done in steps of this length, between which keys are answered and rings polled. */
#define STEP (8 * MILLISECOND)
/* After a key the first step is longer, so that a usual window shows no half-made answer. */
#define STEP_AFTER_KEY (20 * MILLISECOND)
/* A held key must not keep the rings waiting. */
#define KEY_TIME_PER_TURN (40 * MILLISECOND)
#define PROGRESS_INTERVAL (200 * MILLISECOND)

struct loop {
	struct app app;
	uint64_t refresh_interval;
	uint64_t drawn_at;
	bool has_keys_waiting;
	size_t notes_told; /* of the first session */
	int ending_signal;
};

static void add_notes(struct buffer *text, const text_vector *notes, size_t first)
{
	for (size_t i = first; i < notes->count; i++)
		buffer_printf(text, "%s%s", text->size ? "; " : "", notes->items[i]);
}

/* Only a live session or an archive, which is the only one, gets notes after the start. */
static void tell_notes(struct loop *loop, const text_vector *others)
{
	struct app *app = &loop->app;
	AUTO_BUFFER struct buffer text = {};

	add_notes(&text, others, 0);
	vector_for_each(session, &app->scope.workspace->sessions)
		add_notes(&text, &(*session)->notes, loop->notes_told);
	loop->notes_told = scope_session(&app->scope)->notes.count;
	if (text.size) {
		tell(&app->message, STYLE_WARNING, "%s", buffer_text(&text));
		message_keep(&app->message);
		app->needs_drawing = true;
	}
}

static void handle_end(struct app *app)
{
	struct command *command = &app->monitor->command;
	bool has_output = app->command_output >= 0 && lseek(app->command_output, 0, SEEK_END) > 0;

	if (command->pid && command_has_exited(command))
		tell(&app->message, STYLE_WARNING, "%s has exited with status %d%s", command->name,
		     command->status, has_output ? "; o shows its output" : "");
	else if (live_target_gone(app->monitor->live))
		tell(&app->message, STYLE_WARNING, "the target has exited");
	else
		tell(&app->message, STYLE_WARNING, "sampling has ended");
	message_keep(&app->message);
	app->scope.window.live_length = WINDOW_ALL;
	app->scope.window.counts_from_mark = false;
}

static void handle_saved(struct message *message, struct save_result *result)
{
	if (result->error)
		tell(message, STYLE_ERROR, "not saved: %s. The history is still here.",
		     result->error->message);
	else
		tell(message, STYLE_LIVE, "%s", save_result_text(result).text);
	error_free(result->error);
}

static void handle_signal(struct loop *loop, int number)
{
	if (number == SIGTSTP) {
		/* The guard would be stopped too, so nothing would watch what the probes cost. */
		scope_remove_probes(&loop->app.scope, FOR_CALLS, "ptop was suspended");
		scope_remove_probes(&loop->app.scope, FOR_HEAP, "ptop was suspended");
		terminal_suspend(&loop->app.canvas.terminal);
	} else if (number == SIGWINCH) {
		terminal_resize();
	} else {
		loop->ending_signal = number;
		loop->app.is_done = true;
	}
	loop->app.needs_listing = true;
}

static void handle_news(struct loop *loop, struct monitor_news *news)
{
	struct app *app = &loop->app;

	if (news->signal || news->input_closed)
		handle_signal(loop, news->input_closed ? SIGHUP : news->signal);
	if (scope_session(&app->scope)->notes.count > loop->notes_told)
		tell_notes(loop, &(text_vector){});
	if (news->triggered)
		tell(&app->message, STYLE_WARNING, "the trigger fired; saving in a second");
	if (news->has_saved)
		handle_saved(&app->message, &news->save);
	if (news->has_ended)
		handle_end(app);
	app->needs_drawing |= news->triggered || news->has_saved || news->has_ended;
}

static void handle_keys(struct loop *loop)
{
	struct app *app = &loop->app;
	uint64_t deadline = clock_now() + KEY_TIME_PER_TURN;
	bool is_ahead_of_screen = loop->has_keys_waiting || !app->answer->profile.is_counted;

	loop->has_keys_waiting = false;
	for (int key; !app->is_done && !loop->has_keys_waiting &&
		      (key = keyboard_read(&app->keyboard)) != ERR;) {
		/* A key means what it would on the screen that the keys before it lead to. */
		if (is_ahead_of_screen && !app->prompt.kind)
			app_settle_lines(app);
		dispatch_key(app, key);
		is_ahead_of_screen = true;
		/* Keys that have been read ahead make no input for the next turn to wake on. */
		loop->has_keys_waiting = clock_now() > deadline;
	}
}

static uint64_t refresh_time(const struct loop *loop)
{
	const struct app *app = &loop->app;

	return standing_refresh_time(app->standing, loop->refresh_interval,
				     annotate_view_awaits_lines(app->views[VIEW_ANNOTATE]));
}

static uint64_t progress_time(const struct loop *loop)
{
	bool shows_progress = loop->app.exporting.stage != EXPORT_IDLE || loop->app.loading.next;

	return shows_progress ? loop->drawn_at + PROGRESS_INTERVAL : UINT64_MAX;
}

static uint64_t next_deadline(const struct loop *loop)
{
	const struct app *app = &loop->app;
	uint64_t deadline = MIN(refresh_time(loop), findings_menu_deadline(&app->findings));

	if (loop->has_keys_waiting || standing_is_busy(app->standing) ||
	    loading_is_busy(&app->loading) || exporting_is_busy(&app->exporting))
		return 0;
	/* A command can outlast sampling, and its output must still be trimmed. */
	if (app->command_output >= 0)
		deadline = MIN(deadline, clock_now() + SECOND);
	return MIN(deadline, MIN(app->message.until, progress_time(loop)));
}

static void do_what_is_due(struct loop *loop)
{
	struct app *app = &loop->app;
	uint64_t now = clock_now();

	if (now >= app->message.until) {
		message_clear(&app->message);
		app->needs_drawing = true;
	}
	if (now >= refresh_time(loop)) {
		app_refresh(app);
		if (scope_is_sampling(&app->scope))
			hint_at_broken_stacks(&app->hints, scope_session(&app->scope),
					      &app->message);
	}
	app->needs_drawing |= now >= progress_time(loop);
	exporting_step(&app->exporting, now + STEP);
	trim_command_output(app->command_output);
}

/* A terminal that has not taken the last screen yet gets the latest one when it has. */
static void show(struct loop *loop)
{
	struct app *app = &loop->app;

	error_free(write_queue_send(&app->canvas.terminal.queue));
	if (!app->needs_drawing)
		return;
	loop->drawn_at = clock_now();
	if (write_queue_backlog(&app->canvas.terminal.queue))
		return;
	draw_screen(app);
	app->needs_drawing = false;
	if (app->exporting.stage == EXPORT_IDLE)
		error_free(TAKE(app->exporting.error));
}

static struct error *turn(struct loop *loop)
{
	struct app *app = &loop->app;
	enum export_stage stage = app->exporting.stage;
	struct monitor_news news;

	TRY(monitor_turn(app->monitor, STDIN_FILENO,
			 write_queue_awaited_fd(&app->canvas.terminal.queue), next_deadline(loop),
			 &news));
	handle_news(loop, &news);

	bool has_keys = !app->is_done && (news.has_input || loop->has_keys_waiting);

	if (has_keys)
		handle_keys(loop);
	else
		do_what_is_due(loop);
	if (app->is_done)
		return NULL;
	app->needs_drawing |= app->exporting.stage != stage;
	app_update(app, clock_now() + (has_keys ? STEP_AFTER_KEY : STEP));
	show(loop);
	return NULL;
}

static void loop_deinit(struct loop *loop)
{
	app_deinit(&loop->app);
}

struct error *ui_run(struct monitor *monitor, const struct ui_options *options, int *signal)
{
	AUTO(loop_deinit) struct loop loop = { .refresh_interval = options->delay };

	TRY(app_init(&loop.app, monitor, options));
	tell_notes(&loop, options->notes);
	app_settle_lines(&loop.app);
	show(&loop);
	while (!loop.app.is_done)
		TRY(turn(&loop));
	*signal = loop.ending_signal;
	terminal_close(&loop.app.canvas.terminal);
	return exporting_finish(&loop.app.exporting);
}
