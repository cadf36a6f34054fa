/* From an action to whatever carries it out. */
#include "ui/app.h"

#include "collect/java.h"
#include "query/cmdlines.h"
#include "ui/command_output.h"
#include "ui/features.h"
#include "ui/help.h"
#include "ui/info.h"
#include "ui/measure_menu.h"
#include "ui/probe_keys.h"
#include "ui/rewind.h"
#include "ui/sort_menu.h"
#include "ui/strip.h"
#include "ui/views/annotate.h"
#include "ui/views/calls.h"
#include "ui/views/flame.h"
#include "ui/views/threads.h"
#include "ui/waiting.h"

/* Counting this many samples in one go takes long enough to say so. */
#define MANY_SAMPLES 340000

static void switch_tab(struct app *app, struct request request)
{
	annotate_view_close(app->views[VIEW_ANNOTATE]);
	if (request.action == ACTION_SHOW_TAB)
		app->tab = request.number;
	else if (app->front != VIEW_ANNOTATE)
		app->tab = (app->tab + (request.action == ACTION_NEXT_VIEW ? 1 : TAB_COUNT - 1)) %
			   TAB_COUNT;
}

void show_rows(struct app *app)
{
	annotate_view_close(app->views[VIEW_ANNOTATE]);
	leave_causes(&app->detours);
	if (app->tab == VIEW_COUNTERS)
		app->tab = VIEW_TOP;
}

static void next_event(struct scope *scope, struct message *message)
{
	for (size_t step = 1; step < scope->events.count; step++) {
		size_t event = (scope->event + step) % scope->events.count;

		if (session_is_live(scope_session(scope)) ||
		    scope_event_has_samples(scope, event)) {
			scope->event = event;
			return;
		}
	}
	tell(message, STYLE_PLAIN, "there is no other event; %s",
	     scope_is_sampling(scope) ? "A adds one" : "-e samples several");
}

static void toggle_inlines(struct scope *scope, struct message *message)
{
	scope->inlines = !scope->inlines;
	tell(message, STYLE_PLAIN, "inlined functions are %s",
	     scope->inlines ? "frames of their own, where there is debug information"
			    : "part of their callers");
}

static void toggle_native(struct app *app)
{
	annotate_view_close(app->views[VIEW_ANNOTATE]);
	app->scope.filter.is_native = !app->scope.filter.is_native;
	tell(&app->message, STYLE_PLAIN, "%s",
	     app->scope.filter.is_native
		     ? "native frames: a runtime shows its own machine code"
		     : "a runtime's own code is part of the function that it runs");
}

static bool can_compare(enum view_id tab)
{
	return tab == VIEW_TOP || tab == VIEW_TREE || tab == VIEW_FLAME;
}

static bool shows_comparison(const struct app *app)
{
	return app->scope.is_comparing && can_compare(app->tab);
}

static struct error *toggle_comparison(struct app *app)
{
	annotate_view_close(app->views[VIEW_ANNOTATE]);
	if (shows_comparison(app)) {
		comparison_stop(&app->scope);
		return NULL;
	}
	TRY(comparison_start(&app->scope, &app->message, app_timeline(app)));
	if (!can_compare(app->tab))
		app->tab = VIEW_TOP;
	return NULL;
}

struct error *with_selected(struct app *app, enum sort_key key, subject_action *use)
{
	if (app->answer->profile.usage.samples > MANY_SAMPLES) {
		tell(&app->message, STYLE_PLAIN, "Counting...");
		draw_screen(app);
		message_clear(&app->message);
	}
	return with_subject(&app->subjects, view_selection(front_view(app)), key, use);
}

static bool is_zoomed_by(const struct scope *scope, enum sort_key key)
{
	vector_for_each(zoom, &scope->filter.zooms)
		if (zoom->key == key)
			return true;
	return false;
}

static struct error *zoom_in(void *context, const struct zoom *subject)
{
	struct app *app = context;

	return filter_zoom_in(&app->scope.filter, subject->key, subject->id, subject->name);
}

static struct error *zoom_to_selection(struct app *app, enum sort_key key)
{
	if (!is_zoomed_by(&app->scope, key))
		return with_selected(app, key, zoom_in);
	tell(&app->message, STYLE_PLAIN, "already zoomed to one %s; Esc backs up",
	     sort_key_name(key));
	return NULL;
}

static struct error *zoom_to_family_of(void *context, const struct zoom *subject)
{
	return filter_zoom_in(&((struct app *)context)->scope.filter, SORT_PPID, subject->id,
			      subject->name);
}

/* In Threads, a parent has a line even if it has no samples. */
static struct error *zoom_to_family(struct app *app)
{
	struct zoom subject;

	if (app->front == VIEW_THREADS && threads_view_process(front_view(app), &subject))
		return zoom_to_family_of(app, &subject);
	return with_selected(app, SORT_PID, zoom_to_family_of);
}

static struct error *annotate_selection(struct app *app)
{
	return annotate_view_open(app->views[VIEW_ANNOTATE], view_selection(front_view(app)));
}

static bool has_one_thread(const struct app *app)
{
	const struct thread *only = NULL;

	vector_for_each(source, &app->answer->profile.scan.sources) {
		for (uint32_t id = 0; id < source->context_end; id++) {
			uint32_t entry = source->group_of_context[id];
			const struct thread *thread =
				entry && !(entry & (CONTEXT_OUT | CONTEXT_OTHER_EVENT))
					? context_at(&source->session->history, id)->comm->thread
					: only;

			if (only && thread != only)
				return false;
			only = thread;
		}
	}
	return only;
}

static struct error *show_causes(struct app *app)
{
	if (app->front == VIEW_ANNOTATE)
		return error_new("select a row of waits first; Esc goes back to them");
	return go_to_causes(&app->detours, waiting_line_of(front_view(app)));
}

static struct error *show_thread(void *context, const struct zoom *subject)
{
	return go_to_thread(&((struct app *)context)->detours, subject);
}

static struct error *drill_down(struct app *app)
{
	if (app->front == VIEW_CALLS && calls_view_call(front_view(app)))
		return go_to_call(&app->detours, calls_view_call(front_view(app)));
	if (app->front == VIEW_CALLS)
		return toggle_slow_calls(app);
	if (app->scope.filter.blame) {
		TRY(check_cause_is_sampled(view_selection(front_view(app))));
		return with_selected(app, SORT_TID, show_thread);
	}
	if (is_zoomed_by(&app->scope, SORT_TID) ||
	    (is_zoomed_by(&app->scope, SORT_PID) && has_one_thread(app)))
		return annotate_selection(app);
	return zoom_to_selection(app, is_zoomed_by(&app->scope, SORT_PID) ? SORT_TID : SORT_PID);
}

static void back_up(struct scope *scope)
{
	if (*scope->text_filter && scope->zooms_under_filter >= scope->filter.zooms.count) {
		*scope->text_filter = '\0';
	} else if (scope->filter.zooms.count) {
		filter_zoom_out(&scope->filter);
	} else if (scope->is_comparing) {
		comparison_stop(scope);
	} else if (scope->filter.slower_than) {
		scope->filter.slower_than = 0;
	} else {
		*scope->search = '\0';
		scope->window.counts_from_mark = false;
	}
}

/* A live session has something to tell even while no row is selected. */
static struct error *show_info(struct app *app)
{
	const struct view *view = front_view(app);

	if (!scope_is_sampling(&app->scope))
		return show_row_info(&app->dialog, view);
	if (line_row(view_selection(view))) {
		TRY(show_row_info(&app->dialog, view));
		TRY(dialog_add(&app->dialog, NULL, "%s", ""));
	} else {
		dialog_open_text(&app->dialog, "How it is measured");
	}
	return describe_features(&app->dialog, scope_session(&app->scope));
}

static struct error *copy_stacks_of(void *context, const struct zoom *subject)
{
	struct app *app = context;

	return start_stack_copies(scope_session(&app->scope), subject, &app->message);
}

static struct error *copy_stacks(struct app *app)
{
	if (!scope_is_sampling(&app->scope))
		return error_new(
			"D changes how samples are taken; record again with --call-graph dwarf");
	return with_selected(app, SORT_PID, copy_stacks_of);
}

static struct error *ask_jvm_of(void *context, const struct zoom *subject)
{
	struct app *app = context;

	TRY(java_names_ask(live_collectors(scope_session(&app->scope)), subject->id));
	tell(&app->message, STYLE_PLAIN,
	     "asking %s (%d) for its names, and again as it compiles more", subject->name,
	     subject->id);
	return NULL;
}

static struct error *ask_jvm(struct app *app)
{
	if (!scope_is_sampling(&app->scope))
		return error_new("J asks a running Java process; record again with --attach-jvm");
	return with_selected(app, SORT_PID, ask_jvm_of);
}

static struct error *save(struct app *app, bool only_window)
{
	struct saver *saver = &app->monitor->saver;

	if (scope_has_several_files(&app->scope))
		return error_new("a perf.data holds one machine, so several files cannot be saved "
				 "as one; X exports them together");
	if (only_window)
		TRY(app_await_window(app, true));
	if (scope_seeks(&app->scope) && (!only_window || session_is_summed(saver->session)))
		return error_new("that is too much for one perf.data; s saves a window of up to a "
				 "day and %s samples",
				 format_count(MAX_LOADED_SAMPLES).text);
	if (only_window)
		rewind_freeze(&app->scope);

	AUTO(map_deinit) struct map shown_cmdlines = {};
	struct time_range range = only_window ? app->scope.window.range : ALL_TIME;
	bool is_zoomed = filter_chooses_tasks(&app->scope.filter);

	/* Whoever saves a view of one task does not mean to pass on the arguments of the others. */
	if (is_zoomed)
		TRY(find_shown_cmdlines(saver->session, range, &app->scope.filter,
					&shown_cmdlines));
	TRY(saver_request(saver, range, is_zoomed ? &shown_cmdlines : NULL));
	saver_note_event(saver, scope_event(&app->scope)->name);
	tell(&app->message, STYLE_PLAIN, "saving to %s...", saver->config.path);
	return NULL;
}

static struct error *start_export(void *context, size_t format)
{
	struct app *app = context;

	TRY(app_await_window(app, false));

	struct query query = app_filtered_query(app);
	const text_vector *branch =
		app->front == VIEW_FLAME ? flame_view_branch(front_view(app)) : NULL;

	if (format == EXPORT_SVG && shows_comparison(app))
		return exporting_start_comparison(&app->exporting, &query, branch, front_view(app));
	return exporting_start(&app->exporting, format, &query, branch);
}

static struct error *choose_export(struct app *app)
{
	if (app->exporting.stage != EXPORT_IDLE)
		return error_new("an export is still being written");
	dialog_open_menu(&app->dialog, "Export what is on screen", start_export, app);
	for (enum export_format format = 0; format < EXPORT_FORMATS; format++)
		TRY(dialog_add(&app->dialog, NULL, "%u %-10s %s", format + 1,
			       export_format_name(format),
			       exporting_description(format, shows_comparison(app))));
	return NULL;
}

static struct error *find_match(struct app *app, int step)
{
	if (*app->scope.search)
		return view_search(front_view(app), step, 1);
	prompt_open(&app->prompt, &app->scope, PROMPT_SEARCH);
	return NULL;
}

/* What no view has taken. */
static struct error *act(struct app *app, struct request request)
{
	struct scope *scope = &app->scope;
	struct message *message = &app->message;
	enum action action = request.action;

	switch (action) {
	case ACTION_SEARCH:
	case ACTION_FILTER:
		prompt_open(&app->prompt, scope,
			    action == ACTION_FILTER ? PROMPT_FILTER : PROMPT_SEARCH);
		break;
	case ACTION_NEXT_MATCH:
	case ACTION_PREVIOUS_MATCH:
		return find_match(app, action == ACTION_NEXT_MATCH ? 1 : -1);
	case ACTION_TOGGLE_SORT_KEY:
		toggle_sort_key(scope, message, request.number);
		break;
	case ACTION_SORT_MENU:
		return sort_menu_open(&app->sort_menu);
	case ACTION_ORDER_BY_PREVIOUS:
	case ACTION_ORDER_BY_NEXT:
	case ACTION_INVERT:
		tell(message, STYLE_PLAIN, "the %s view has an order of its own",
		     front_view(app)->type->name);
		break;
	case ACTION_HIDE_KERNEL:
		scope->filter.hide_kernel = !scope->filter.hide_kernel;
		break;
	case ACTION_HIDE_USER:
		scope->filter.hide_user = !scope->filter.hide_user;
		break;
	case ACTION_TOGGLE_INLINES:
		toggle_inlines(scope, message);
		break;
	case ACTION_TOGGLE_NATIVE:
		toggle_native(app);
		break;
	case ACTION_FOLD_KERNEL:
		scope->filter.folds_kernel = !scope->filter.folds_kernel;
		break;
	case ACTION_FOLD_LIBRARIES:
		annotate_view_close(app->views[VIEW_ANNOTATE]);
		scope->filter.folds_libraries = !scope->filter.folds_libraries;
		break;
	case ACTION_CYCLE_STRIP:
		strip_cycle(scope, message);
		break;
	case ACTION_ZOOM_TO_FAMILY:
		return zoom_to_family(app);
	case ACTION_CYCLE_WAITING:
		leave_causes(&app->detours);
		return cycle_waiting(scope, message);
	case ACTION_TOGGLE_IDLE:
		toggle_idle_threads(scope, message);
		break;
	case ACTION_BLAME:
		return show_causes(app);
	case ACTION_CYCLE_MEMORY:
		return cycle_memory(app);
	case ACTION_TIME_CALLS:
		return time_calls(app);
	case ACTION_TOGGLE_SLOW_CALLS:
		return toggle_slow_calls(app);
	case ACTION_FREEZE:
		rewind_toggle_freeze(scope);
		break;
	case ACTION_SAVE_WINDOW:
	case ACTION_SAVE_HISTORY:
		return save(app, action == ACTION_SAVE_WINDOW);
	case ACTION_EARLIER:
	case ACTION_LATER:
		rewind_step(scope, message, action == ACTION_LATER);
		break;
	case ACTION_PREVIOUS_SPIKE:
	case ACTION_NEXT_SPIKE:
		return rewind_to_spike(scope, message, app_timeline(app),
				       action == ACTION_NEXT_SPIKE);
	case ACTION_GO_TO_TIME:
		prompt_open(&app->prompt, scope, PROMPT_TIME);
		break;
	case ACTION_WIDEN:
	case ACTION_NARROW:
		rewind_resize(scope, action == ACTION_WIDEN);
		break;
	case ACTION_COUNT_FROM_NOW:
		rewind_count_from_now(scope, message);
		break;
	case ACTION_MARK_BASELINE:
		return baseline_mark(scope, message);
	case ACTION_DROP_BASELINE:
		baseline_drop(scope, message);
		break;
	case ACTION_COMPARE:
		return toggle_comparison(app);
	case ACTION_OPEN:
		return drill_down(app);
	case ACTION_BACK:
		if (!go_back(&app->detours))
			back_up(scope);
		break;
	case ACTION_ZOOM_TO_PROCESS:
		return zoom_to_selection(app, SORT_PID);
	case ACTION_ZOOM_TO_THREAD:
		return zoom_to_selection(app, SORT_TID);
	case ACTION_ZOOM_TO_COMM:
		return zoom_to_selection(app, SORT_COMM);
	case ACTION_ZOOM_TO_OBJECT:
		return zoom_to_selection(app, SORT_DSO);
	case ACTION_ANNOTATE:
		return annotate_selection(app);
	case ACTION_INFO:
		return show_info(app);
	case ACTION_COPY_STACKS:
		return copy_stacks(app);
	case ACTION_ASK_JVM:
		return ask_jvm(app);
	case ACTION_NEXT_VIEW:
	case ACTION_PREVIOUS_VIEW:
	case ACTION_SHOW_TAB:
		switch_tab(app, request);
		break;
	case ACTION_NEXT_EVENT:
		leave_causes(&app->detours);
		next_event(scope, message);
		break;
	case ACTION_FINDINGS:
		TRY(app_await_window(app, false));
		return findings_menu_open(&app->findings);
	case ACTION_MEASURE:
		return measure_menu_open(app);
	case ACTION_EXPORT:
		return choose_export(app);
	case ACTION_COMMAND_OUTPUT:
		return show_command_output(app->command_output, &app->dialog, message);
	case ACTION_HELP:
		return show_help(&app->dialog, app->front);
	case ACTION_REDRAW:
		terminal_resize();
		break;
	case ACTION_QUIT:
		app->is_done = true;
		break;
	default:
		break;
	}
	return NULL;
}

static struct error *act_in_dialog(struct app *app, struct request request)
{
	app->needs_listing |= app->dialog.choose && !is_movement(request.action);

	struct error *error = dialog_act(&app->dialog, request);

	/* That prompt belongs to its menu. */
	if (app->prompt.kind == PROMPT_EVENT && !app->dialog.title)
		app->prompt.kind = PROMPT_NONE;
	return error;
}

struct error *dispatch(struct app *app, struct request request)
{
	message_clear(&app->message);
	if (app->dialog.title)
		return act_in_dialog(app, request);
	if (app->prompt.kind == PROMPT_SEARCH && request.action == ACTION_SEARCH)
		return view_search(front_view(app), 1, 1);
	if (app->prompt.kind) {
		app->prompt.kind = PROMPT_NONE;
		app_settle_lines(app);
	}
	app->needs_listing |= request.action != ACTION_NONE && !is_movement(request.action);
	TRY(view_act(front_view(app), &request));
	return act(app, request);
}
