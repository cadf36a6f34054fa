/* Puts the screen together. */
#include "ui/app.h"

#include "ui/function_bar.h"
#include "ui/growth.h"
#include "ui/header.h"
#include "ui/strip.h"
#include "ui/waiting.h"

#define MAX_MESSAGE_LINES 4

static const char *why_empty(const struct app *app)
{
	const struct profile *profile = &app->answer->profile;
	const struct scope *scope = &app->scope;
	bool is_following = scope_is_sampling(scope) && !scope->window.is_frozen;

	if (scope->is_loading)
		return "Loading...";
	if (!standing_has_answer(app->standing))
		return standing_is_busy(app->standing) ? "Counting..."
						       : "Nothing could be counted.";
	if (front_view(app)->type->why_empty)
		return front_view(app)->type->why_empty;
	if (profile->samples && *scope->text_filter)
		return "No row matches the filter. Esc clears it.";
	if (profile->samples)
		return "No rows to show.";
	if (scope->filter.slower_than)
		return "No call was that slow in this window. Esc backs up.";
	if (profile->usage.samples)
		return "No samples here pass the zoom and filters. Esc backs up; K and U show what "
		       "they hid.";
	if (scope->filter.blame)
		return "There is no such wait in this window. Esc backs up.";
	if (event_has_bytes(scope_event(scope)))
		return "Nothing was seen to be allocated in this window and kept. + widens it.";
	if (!profile->usage.duration && scope_coverage(scope, scope->window.range) >= MILLISECOND &&
	    !event_has_spans(scope_event(scope)))
		return "This event was not being sampled at this time.";
	if (scope_event(scope) == &wall_event && !profile->usage.duration && !is_following)
		return "Waits and CPU time were not both being sampled at this time.";
	if (event_has_waits(scope_event(scope)) && !profile->usage.duration && !is_following)
		return "Waits were not being sampled at this time.";
	if (scope_event(scope)->unit == UNIT_OCCURRENCES && profile->usage.duration)
		return "This event has no samples in this window.";
	if (!profile->usage.duration && is_following)
		return "Waiting for samples...";
	if (!profile->usage.duration && scope->window.is_frozen &&
	    session_is_live(scope_session(scope)))
		return "This time is no longer in the history.";
	return is_following ? "No samples yet: the target is idle." : "No samples in this window.";
}

static void draw_body(struct app *app)
{
	struct view *view = front_view(app);
	struct pen pen = canvas_pen(&app->canvas, Y_HEADING);

	if (view->profile->is_counted || view->type->heading_is_fixed)
		view->type->draw_heading(view, &pen);
	pen_fill(&pen, STYLE_HEADING, COLS);
	if (!view->lines.count) {
		pen = canvas_pen(&app->canvas, Y_BODY + 1);
		pen_printf(&pen, STYLE_DIM, "  %s", why_empty(app));
	} else if (view->type->draw) {
		view->type->draw(view);
	} else {
		view_draw_lines(view);
	}
}

/* While there is no message, its place goes to whatever holds for longer. */
static struct message message_to_show(const struct app *app)
{
	const struct view *view = front_view(app);
	struct sentence progress = exporting_progress(&app->exporting);
	const char *warning = view->type->warning ? view->type->warning(view) : "";
	struct message shown = app->message;

	if (*shown.text)
		return shown;
	if (*progress.text)
		tell(&shown, STYLE_PLAIN, "%s", progress.text);
	else if (*warning || !view->type->keys)
		tell(&shown, STYLE_WARNING, "%s", warning);
	else if (*chain_of_line(view_selection(view)).text)
		tell(&shown, STYLE_PLAIN, "%s", chain_of_line(view_selection(view)).text);
	else if (*growth_hint(&app->scope).text)
		tell(&shown, STYLE_WARNING, "%s", growth_hint(&app->scope).text);
	else if (*waiting_hint(&app->scope, view->profile).text)
		tell(&shown, STYLE_WARNING, "%s", waiting_hint(&app->scope, view->profile).text);
	else
		tell(&shown, STYLE_WARNING, "%s", profile_caveat(view->profile).text);
	return shown;
}

static void draw_message(struct canvas *canvas, const text_vector *lines, enum style style)
{
	for (int i = 0; i < canvas->message_height; i++) {
		struct pen pen = canvas_pen(canvas, LINES - 1 - canvas->message_height + i);

		pen_write(&pen, STYLE_PLAIN, " ");
		pen_glyph(&pen, style, lines->items[i]);
		if (i + 1 == MAX_MESSAGE_LINES && lines->count > MAX_MESSAGE_LINES)
			pen_glyph(&pen, style, canvas->terminal.glyphs->ellipsis);
		pen_fill(&pen, STYLE_PLAIN, COLS);
	}
}

void draw_screen(struct app *app)
{
	AUTO(text_vector_free) text_vector message_lines = {};
	struct message message = message_to_show(app);
	struct canvas *canvas = &app->canvas;
	struct pen bottom = canvas_pen(canvas, LINES - 1);

	if (*message.text)
		error_free(wrap_text(&canvas->terminal, message.text, COLS - 2, &message_lines));
	canvas->message_height = (int)MIN(message_lines.count, MAX_MESSAGE_LINES);
	canvas->hotspots.count = 0;
	erase();
	draw_header(canvas, &app->scope, &app->answer->profile);
	draw_strip(canvas, &app->scope, &app->answer->profile, app_strip(app));
	draw_tabs(app->views, app->tab, front_view(app));
	draw_body(app);
	draw_message(canvas, &message_lines, message.style);
	move(bottom.y, 0);
	clrtoeol();
	if (app->prompt.kind)
		draw_prompt(&app->prompt, &app->scope, &bottom);
	else
		draw_function_bar(front_view(app), app->front, app->detours.steps.count);
	if (app->dialog.title)
		dialog_draw(&app->dialog);
	terminal_update(&canvas->terminal);
}
