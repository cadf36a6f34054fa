/* Keeps the answer and the lines in step with what is asked. */
#include "ui/app.h"

#include "ui/rewind.h"
#include "ui/strip.h"
#include "ui/views/annotate.h"
#include "ui/views/calls.h"
#include "ui/views/counters.h"
#include "ui/views/diff.h"
#include "ui/views/flame.h"
#include "ui/views/threads.h"
#include "ui/views/top.h"
#include "ui/views/tree.h"

/* A short window of an archive is loaded within this, and then never shows as loading. */
#define FIRST_LOADING_STEP (40 * MILLISECOND)
#define LONGEST_WAIT_FOR_WINDOW (2 * SECOND)

static const struct view_type *const view_types[VIEW_COUNT] = {
	[VIEW_TOP] = &top_view,	    [VIEW_THREADS] = &threads_view,   [VIEW_TREE] = &tree_view,
	[VIEW_FLAME] = &flame_view, [VIEW_COUNTERS] = &counters_view, [VIEW_DIFF] = &diff_view,
	[VIEW_CALLS] = &calls_view, [VIEW_ANNOTATE] = &annotate_view,
};

static struct error *choose_first_event(struct scope *scope, const struct event *wanted)
{
	TRY(events_of_sessions(scope->workspace->sessions.items, scope->workspace->sessions.count,
			       &scope->events));
	if (!scope->events.count)
		return error_new("%s has no events to show", session_name(scope_session(scope)));
	TRY(scope_update_events(scope));
	for (size_t i = scope->events.count; i--;)
		if (wanted ? wanted == scope->events.items[i].event
			   : scope_event_has_samples(scope, i))
			scope->event = i;
	for (size_t i = scope->events.count; !wanted && i--;)
		if (!strcmp(scope->events.items[i].event->name,
			    scope_session(scope)->recording.shown_event))
			scope->event = i;
	return NULL;
}

static struct error *init_scope(struct scope *scope, struct workspace *workspace,
				const struct ui_options *options)
{
	*scope = (struct scope){ .workspace = workspace,
				 .window.live_length = options->window,
				 .inlines = options->inlines,
				 .keys = options->keys,
				 .pools_threads = options->pools_threads,
				 .columns = options->columns,
				 .max_rows = options->max_rows,
				 .percent_limit = options->percent_limit };
	scope->window.takes_long_steps = scope_seeks(scope);
	if (!time_range_is_all(options->range))
		window_freeze_on(&scope->window, options->range, scope_history(scope));
	TRY(filter_copy(&scope->filter, options->filter));
	scope->filter.hides_idle = true;
	return choose_first_event(scope, options->event.event);
}

struct error *app_init(struct app *app, struct monitor *monitor, const struct ui_options *options)
{
	*app = (struct app){
		.monitor = monitor,
		.command_output = options->command_output,
		.drag_from = -1,
		.dialog.canvas = &app->canvas,
		.sort_menu = { &app->dialog, &app->scope, &app->message },
		.detours = { .scope = &app->scope, .views = app->views, .tab = &app->tab },
		.probe_menu = { .dialog = &app->dialog,
				.scope = &app->scope,
				.message = &app->message,
				.tab = &app->tab,
				.budget = options->probe_budget },
		.findings = { .app = app,
			      .dialog = &app->dialog,
			      .detours = &app->detours,
			      .message = &app->message },
		.subjects = subject_menu_in(&app->dialog, app),
		.exporting = exporting_idle(monitor->workspace.workers, &app->message,
					    options->exports_cmdlines),
	};
	message_clear(&app->message);
	TRY(init_scope(&app->scope, &monitor->workspace, options));
	TRY(standing_new(&monitor->workspace, &app->standing));
	app->answer = standing_answer(app->standing);

	struct view_context context = { &app->scope, app->answer, &app->canvas, &app->message };

	for (size_t i = 0; i < VIEW_COUNT; i++)
		TRY(view_new(view_types[i], context, &app->views[i]));
	TRY(terminal_open(&app->canvas.terminal, options->colour, options->mouse));
	keyboard_init();
	return NULL;
}

void app_deinit(struct app *app)
{
	terminal_close(&app->canvas.terminal);
	error_free(exporting_finish(&app->exporting));
	for (size_t i = 0; i < VIEW_COUNT; i++)
		view_free(app->views[i]);
	standing_free(app->standing);
	loading_deinit(&app->loading);
	timeline_deinit(&app->strip);
	subject_menu_deinit(&app->subjects);
	detours_deinit(&app->detours);
	probe_menu_deinit(&app->probe_menu);
	event_picker_deinit(&app->event_picker);
	findings_menu_deinit(&app->findings);
	dialog_close(&app->dialog);
	scope_deinit(&app->scope);
	vector_free(&app->canvas.hotspots);
}

static uint32_t keys_of(const struct view *view)
{
	return view->type->keys ? view->type->keys(view) : 0;
}

static struct question question_of(const struct app *app)
{
	const struct view *view = front_view(app), *tab = app->views[app->tab];
	const struct scope *scope = &app->scope;
	struct question question = {
		.event = scope->events.items[scope->event],
		.filter = &scope->filter,
		.keys = keys_of(view),
		.inlines = scope->inlines,
		.ends_in_calls = view->type->ends_in_calls && view->type->ends_in_calls(view),
		.detail = view->type->detail ? view->type->detail(view) : DETAIL_SELF,
		.window = scope->window,
		.baseline = scope_compares_calls(scope) ? (struct time_range){} : scope->baseline,
		.compares = scope->is_comparing,
		.text_keys = keys_of(tab),
		.text_in_callers = tab->type->shows_stacks || view->type->shows_stacks,
	};

	if (scope->is_loading) {
		question.window = app->loading.window;
		question.baseline = app->loading.baseline;
		question.compares &= time_range_length(question.baseline) != 0;
	}
	/* The Counters view has no keys: its filter is about the names of counters. */
	if (question.text_keys)
		text_copy(question.text, sizeof(question.text), scope->text_filter);
	return question;
}

struct query app_filtered_query(const struct app *app)
{
	const struct workspace *workspace = app->scope.workspace;
	struct question question = question_of(app);

	return (struct query){ .sessions = workspace->sessions.items,
			       .session_count = workspace->sessions.count,
			       .event = question.event,
			       .range = question.window.range,
			       .filter = question.filter,
			       .keys = question.text_keys,
			       .text = *question.text ? app->scope.text_filter : NULL,
			       .text_in_callers = question.text_in_callers,
			       .inlines = question.inlines };
}

static enum view_id wanted_view(const struct app *app)
{
	if (annotate_view_is_open(app->views[VIEW_ANNOTATE]))
		return VIEW_ANNOTATE;
	if (app->tab != VIEW_TOP)
		return app->tab;
	if (app->scope.is_comparing)
		return VIEW_DIFF;
	return scope_event(&app->scope)->unit == UNIT_CALL_NANOSECONDS ? VIEW_CALLS : VIEW_TOP;
}

static void report(struct app *app, struct error *error)
{
	app->needs_drawing |= error != NULL;
	tell_error(&app->message,
		   error_wrap(error, "cannot show this, but the history is still here"));
}

/* What is being saved, exported or chosen from is of the session, which must stay until that ends.
 */
static bool needs_its_session(const struct app *app)
{
	return saver_is_busy(&app->monitor->saver) || app->exporting.stage != EXPORT_IDLE ||
	       app->dialog.title;
}

static void replace_session(struct app *app)
{
	annotate_view_close(app->views[VIEW_ANNOTATE]);
	for (size_t i = 0; i < VIEW_COUNT; i++)
		view_clear(app->views[i]);
	standing_reset(app->standing);
	report(app, loading_finish(&app->loading, &app->scope));
	app->monitor->saver.session = scope_session(&app->scope);
	app->needs_listing = true;
}

static void seek_source(struct app *app, bool needs_samples, uint64_t deadline)
{
	struct scope *scope = &app->scope;
	bool follows = !annotate_view_is_open(app->views[VIEW_ANNOTATE]) && !needs_its_session(app);
	struct source_view view = scope_view(scope, follows);
	bool was_loading = scope->is_loading;

	view.needs_samples |= needs_samples;
	if (!was_loading)
		deadline = MAX(deadline, clock_now() + FIRST_LOADING_STEP);
	report(app, loading_update(&app->loading, scope, &view, deadline));
	if (loading_is_done(&app->loading) && !needs_its_session(app)) {
		replace_session(app);
		report(app, loading_update(&app->loading, scope, &view, 0));
	}
	if (!scope->window.is_frozen)
		scope->window.range = view.ranges[0];
	app->needs_drawing |= scope->is_loading != was_loading;
}

struct error *app_await_window(struct app *app, bool needs_samples)
{
	if (!scope_seeks(&app->scope))
		return NULL;
	seek_source(app, needs_samples, 0);
	if (app->scope.is_loading) {
		tell(&app->message, STYLE_PLAIN, "waiting for this window to load...");
		draw_screen(app);
		error_free(write_queue_send(&app->canvas.terminal.queue));
		message_clear(&app->message);
		app->needs_drawing = true;
		seek_source(app, needs_samples, clock_now() + LONGEST_WAIT_FOR_WINDOW);
	}
	if (app->scope.is_loading)
		return error_new("this window is still loading; try again when it is there");
	app_settle_lines(app);
	return NULL;
}

static void ask(struct app *app, uint64_t deadline)
{
	report(app, scope_update_events(&app->scope));
	report(app, probe_menu_update(&app->probe_menu, &app->needs_drawing));
	report(app, findings_menu_update(&app->findings, &app->needs_drawing));
	comparison_follow(&app->scope, app_timeline(app));
	if (scope_seeks(&app->scope))
		seek_source(app, false, standing_is_busy(app->standing) ? 0 : deadline);
	report(app, scope_update_pools(&app->scope));
	if (app->front != wanted_view(app)) {
		view_clear(front_view(app));
		app->front = wanted_view(app);
		app->needs_listing = true;
	}

	struct question question = question_of(app);

	report(app, standing_ask(app->standing, &question));
}

void app_update(struct app *app, uint64_t deadline)
{
	ask(app, deadline);
	/* Loading may have used up the step, and the rows of a short window should come with it. */
	if (scope_seeks(&app->scope) && !app->scope.is_loading && !app->answer->profile.is_counted)
		deadline = MAX(deadline, clock_now() + FIRST_LOADING_STEP);
	if (standing_is_busy(app->standing)) {
		report(app, standing_step(app->standing, deadline));
		app->needs_drawing |= !standing_is_busy(app->standing);
	}
	if (!app->scope.window.is_frozen && !app->scope.is_loading)
		app->scope.window.range = app->answer->range;
	if (app->needs_listing || app->listed_serial != app->answer->serial) {
		report(app, view_list(front_view(app)));
		report(app, strip_count(&app->strip, &app->scope, app->needs_listing));
		app->listed_serial = app->answer->serial;
		app->needs_listing = false;
		app->needs_drawing = true;
	}
}

void app_refresh(struct app *app)
{
	report(app, standing_refresh(app->standing));
}

static bool has_final_lines(const struct app *app)
{
	const struct view *view = front_view(app);

	if (view->type->lines_need_detail && !view->type->lines_need_detail(view))
		return app->answer->profile.is_counted && standing_has_timeline(app->standing);
	return standing_has_answer(app->standing) && standing_has_timeline(app->standing);
}

void app_settle_lines(struct app *app)
{
	ask(app, 0);
	while (standing_is_busy(app->standing) && !has_final_lines(app))
		report(app, standing_step(app->standing, 0));
	app_update(app, 0);
}
