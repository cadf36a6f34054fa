/* From a key, a click or pasted text to its action. */
#include "ui/app.h"

#include "ui/rewind.h"
#include "ui/strip.h"

#define WHEEL_LINES 3

static struct error *handle_mouse(struct app *app, struct mouse mouse)
{
	bool is_on_strip = !app->dialog.title && (mouse.y == Y_STRIP || mouse.y == Y_STRIP_LABELS);
	struct request clicked = canvas_request_at(&app->canvas, mouse.x, mouse.y);

	switch (mouse.action) {
	case MOUSE_WHEEL_UP:
	case MOUSE_WHEEL_DOWN:
		for (int i = 0; i < WHEEL_LINES; i++)
			TRY(dispatch(app, (struct request){ .action = mouse.action == MOUSE_WHEEL_UP
									      ? ACTION_UP
									      : ACTION_DOWN }));
		return NULL;
	case MOUSE_RIGHT_PRESS:
		if (app->prompt.kind && !app->dialog.title)
			prompt_type(&app->prompt, &app->scope, KEY_ESCAPE);
		else
			TRY(dispatch(app, (struct request){ .action = ACTION_BACK }));
		app->needs_listing = true;
		return NULL;
	case MOUSE_RELEASE:
		if (app->drag_from >= 0)
			strip_select(&app->scope, app_strip(app), app->drag_from, mouse.x);
		app->drag_from = -1;
		return NULL;
	case MOUSE_PRESS:
		app->drag_from = is_on_strip ? mouse.x : -1;
		return clicked.action || app->dialog.title ? dispatch(app, clicked) : NULL;
	default:
		return NULL;
	}
}

static struct error *handle_typing(struct app *app, bool is_search)
{
	message_clear(&app->message);
	app->needs_listing = true;
	if (app->prompt.kind == PROMPT_EVENT)
		return event_picker_list(app);
	return is_search ? view_search(front_view(app), 1, 0) : NULL;
}

static struct error *handle_paste(struct app *app)
{
	if (!app->prompt.kind) {
		tell(&app->message, STYLE_WARNING,
		     "pasted text is ignored; after / it filters the rows");
		return NULL;
	}
	for (const char *at = app->keyboard.paste; *at; at++)
		prompt_type(&app->prompt, &app->scope, (unsigned char)*at);
	return handle_typing(app, app->prompt.kind == PROMPT_SEARCH);
}

static struct error *handle_key(struct app *app, int key)
{
	bool is_search = app->prompt.kind == PROMPT_SEARCH,
	     is_time = app->prompt.kind == PROMPT_TIME;
	bool ends_menu = app->dialog.title && (key == KEY_RETURN || key == KEY_ESCAPE);

	if (key == KEY_RESIZE || key == KEY_UNKNOWN_SEQUENCE)
		return NULL;
	if (key == KEY_MOUSE)
		return handle_mouse(app, app->keyboard.mouse);
	if (key == KEY_PASTE)
		return handle_paste(app);
	if (app->prompt.kind && !ends_menu && prompt_type(&app->prompt, &app->scope, key)) {
		TRY(handle_typing(app, is_search));
		return is_time && key == KEY_RETURN ? rewind_to_time(&app->scope, app->prompt.text)
						    : NULL;
	}
	if (dialog_passes(&app->dialog, request_for_key(key, VIEW_TOP)))
		dialog_close(&app->dialog);
	return dispatch(app, request_for_key(key, app->dialog.title ? VIEW_TOP : app->front));
}

void dispatch_key(struct app *app, int key)
{
	tell_error(&app->message, handle_key(app, key));
	app->needs_drawing = true;
}
