/*
 * The parts of the terminal program, put together. Only the loop (ui.c), the dispatcher and the
 * screen see this; every other file is handed what it needs.
 *
 * A key becomes a new screen in four steps:
 *   1. dispatch_key() looks up its action, and offers that to the dialog, the prompt or the view in
 *      front. What is left over changes the scope, the tab or the dialog.
 *   2. app_update() turns the scope and the view's needs into a question for the standing query,
 *      and lets that work for a few milliseconds.
 *   3. The view lists its lines anew from the answer.
 *   4. draw_screen() draws everything. The loop repeats 2 to 4 for as long as the query is busy.
 */
#pragma once

#include "ui/detours.h"
#include "ui/event_picker.h"
#include "ui/exporting.h"
#include "ui/findings.h"
#include "ui/keyboard.h"
#include "ui/loading.h"
#include "ui/probe_menu.h"
#include "ui/prompt.h"
#include "ui/sort_menu.h"
#include "ui/stack_copies.h"
#include "ui/subject.h"
#include "ui/ui.h"

struct app {
	struct monitor *monitor;
	int command_output;
	bool is_done;

	struct scope scope;
	struct loading loading;
	struct standing_query *standing;
	const struct answer *answer;
	struct timeline strip; /* while that shows something other than the view */

	struct view *views[VIEW_COUNT];
	enum view_id tab, front; /* the latter has the lines on screen */
	uint64_t listed_serial;	 /* of the answer that they point into */
	bool needs_listing, needs_drawing;

	struct canvas canvas;
	struct keyboard keyboard;
	int drag_from; /* a column of the strip, or -1 */
	struct message message;
	struct prompt prompt;
	struct dialog dialog;
	struct sort_menu sort_menu;
	struct subject_menu subjects;
	struct detours detours;
	struct probe_menu probe_menu;
	struct event_picker event_picker;
	struct findings_menu findings;
	struct exporting exporting;
	struct stack_hints hints;
};

static inline struct view *front_view(const struct app *app)
{
	return app->views[app->front];
}

static inline const struct timeline *app_timeline(const struct app *app)
{
	return scope_seeks(&app->scope) ? source_overview(scope_session(&app->scope))
					: &app->answer->timeline;
}

static inline const struct timeline *app_strip(const struct app *app)
{
	return scope_strip(&app->scope) ? &app->strip : app_timeline(app);
}

/* app.c. The app must not be moved, and needs app_deinit() even when app_init() fails. */
MUST_CHECK struct error *app_init(struct app *app, struct monitor *monitor,
				  const struct ui_options *options);
void app_deinit(struct app *app);
/* Steps 2 and 3. A failure becomes a message; the history is too precious to exit over it. */
void app_update(struct app *app, uint64_t deadline);
/* The same, but it waits until the lines are what they will be. */
void app_settle_lines(struct app *app);
/*
 * For what must have the window's own samples, such as a save. It waits a moment for an archive to
 * load those, and fails if that takes longer.
 */
MUST_CHECK struct error *app_await_window(struct app *app, bool needs_samples);
/* Begins to take in new samples and names. Call app_update() next. */
void app_refresh(struct app *app);
/* The samples on screen that the text filter finds. */
struct query app_filtered_query(const struct app *app);

/* input.c. A failure becomes a message. */
void dispatch_key(struct app *app, int key);

/* dispatch.c */

/* Offers the request to the dialog, the prompt and the view in front, and does what they leave. */
MUST_CHECK struct error *dispatch(struct app *app, struct request request);
/* Leaves whatever would hide another event's rows: instructions, counters, or causes. */
void show_rows(struct app *app);
/* Gives @use the selected row's process, thread, comm or object. If it has several, a menu asks. */
MUST_CHECK struct error *with_selected(struct app *app, enum sort_key key, subject_action *use);

/* screen.c */
void draw_screen(struct app *app);
