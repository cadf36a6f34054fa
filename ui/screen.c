/* Puts the screen together, and draws its bottom: messages, the prompt and the function bar. */
#include "ui/app.h"

#define MAX_MESSAGE_LINES 4
#define MAX_BAR_ENTRIES 16

void add_hotspot(struct app *app, const struct pen *pen, int from, int key, size_t argument)
{
	/* Short of memory, a click does nothing. */
	error_free(vector_push(&app->hotspots,
			       (struct hotspot){ pen->y, from, pen->x, key, argument }));
}

static int message_height(const struct app *app)
{
	return (int)MIN(app->message.count, MAX_MESSAGE_LINES);
}

size_t body_height(const struct app *app)
{
	return MAX(LINES - Y_BODY - 1 - message_height(app), 1);
}

static void draw_message(struct app *app)
{
	for (int i = 0; i < message_height(app); i++) {
		struct pen pen = pen_at(&app->terminal, LINES - 1 - message_height(app) + i);

		pen_write(&pen, STYLE_PLAIN, " ");
		pen_glyph(&pen, *app->message_text ? app->message_style : STYLE_WARNING,
			  app->message.items[i]);
		pen_fill(&pen, STYLE_PLAIN, COLS);
	}
}

static void draw_prompt(struct app *app, struct pen *pen)
{
	bool is_filter = app->prompt == PROMPT_FILTER;
	const char *text = is_filter ? app->text_filter : app->search;

	pen_write(pen, STYLE_SELECTED, is_filter ? " Filter: " : " Search: ");
	pen_write(pen, STYLE_PLAIN, " ");
	while (*text && pen_measure(pen, text) >= pen_room(pen))
		text++;
	pen_write(pen, STYLE_BOLD, text);
	pen_write(pen, STYLE_SELECTED, " ");
	pen_write(pen, STYLE_DIM,
		  is_filter ? "   Enter keeps, Esc clears" : "   Enter keeps, F3 next, Esc clears");
}

struct bar {
	const struct binding *entries[MAX_BAR_ENTRIES];
	size_t count;
};

static const char *bar_text(const struct app *app, const struct binding *binding)
{
	if (binding->run == toggle_freeze && app->window.is_frozen)
		return is_sampling(app) ? "Resume" : "All";
	return binding->bar_text;
}

static void add_to_bar(struct bar *bar, const struct binding *binding)
{
	if (binding->bar_key && bar->count < MAX_BAR_ENTRIES)
		bar->entries[bar->count++] = binding;
}

/* The view's own keys go just before the last one, which quits. */
static struct bar fill_bar(const struct app *app)
{
	struct bar bar = {};

	for (const struct binding *binding = common_bindings; binding->run || binding->label;
	     binding++)
		add_to_bar(&bar, binding);

	const struct binding *last = bar.entries[--bar.count];

	for (const struct binding *binding = app->view->type->bindings; binding->run; binding++)
		add_to_bar(&bar, binding);
	add_to_bar(&bar, last);
	return bar;
}

static int bar_gap(void)
{
	return COLS >= 120;
}

static int bar_width(const struct app *app, const struct bar *bar, int highest_rank)
{
	size_t width = 0;

	for (size_t i = 0; i < bar->count; i++)
		if (bar->entries[i]->bar_rank <= highest_rank)
			width += strlen(bar->entries[i]->bar_key) +
				 strlen(bar_text(app, bar->entries[i])) + 2 + bar_gap();
	return (int)width - 1;
}

static void draw_function_bar(struct app *app, struct pen *pen)
{
	struct bar bar = fill_bar(app);
	int rank = MAX_BAR_ENTRIES;

	while (rank && bar_width(app, &bar, rank) > COLS)
		rank--;
	for (size_t i = 0; i < bar.count; i++) {
		int from = pen->x;

		if (bar.entries[i]->bar_rank > rank)
			continue;
		pen_printf(pen, STYLE_PLAIN, "%*s%s", bar_gap(), "", bar.entries[i]->bar_key);
		pen_printf(pen, STYLE_SELECTED, " %s ", bar_text(app, bar.entries[i]));
		add_hotspot(app, pen, from, bar.entries[i]->keys[0], 0);
	}
	pen_fill(pen, STYLE_SELECTED, COLS);
}

static const char *why_empty(const struct app *app)
{
	if (refresh_is_unfinished(app) && !app->successor.is_under_way)
		return "Counting...";
	if (app->profile.samples)
		return *app->text_filter ? "No row matches the filter. Esc clears it."
					 : "No rows to show.";
	if (app->profile.usage.samples)
		return "No samples here pass the zoom and filters. Esc backs up; K and U show what "
		       "they hid.";
	if (!app->profile.usage.duration && is_sampling(app) && !app->window.is_frozen)
		return "Waiting for samples...";
	if (!app->profile.usage.duration && app->window.is_frozen && app->monitor->live)
		return "This time is no longer in the history.";
	return is_sampling(app) && !app->window.is_frozen ? "No samples yet: the target is idle."
							  : "No samples in this window.";
}

static void draw_body(struct app *app)
{
	struct pen pen = pen_at(&app->terminal, Y_HEADING);

	/* The headings that are not those of a table hold figures. */
	if (app->profile.is_counted || app->view->type->is_orderable)
		app->view->type->draw_heading(app, &pen);
	pen_fill(&pen, STYLE_HEADING, COLS);
	if (app->view->lines.count) {
		(app->view->type->draw ?: view_draw_lines)(app);
		return;
	}
	pen = pen_at(&app->terminal, Y_BODY + 1);
	pen_printf(&pen, STYLE_DIM, "  %s",
		   app->view == &app->views[VIEW_COUNTERS] && app->profile.is_counted
			   ? "No counter readings in this window."
			   : why_empty(app));
}

void draw_screen(struct app *app)
{
	struct pen bottom = pen_at(&app->terminal, LINES - 1);
	struct sentence caveat = profile_caveat(&app->profile);
	const char *message = app->message_text;

	if (!*message && app->view->type->warning)
		message = app->view->type->warning(app);
	else if (!*message && app->view->type->keys)
		message = caveat.text;
	erase();
	app->hotspots.count = 0;
	text_vector_free(&app->message);
	if (*message)
		error_free(wrap_text(&app->terminal, message, COLS - 2, &app->message));
	draw_header(app);
	draw_strip(app);
	draw_tabs(app);
	draw_body(app);
	draw_message(app);
	if (app->unseen_error && !strcmp(message, app->unseen_error->message))
		error_free(TAKE(app->unseen_error));
	move(bottom.y, 0);
	clrtoeol();
	(app->prompt ? draw_prompt : draw_function_bar)(app, &bottom);
	if (app->dialog.title)
		dialog_draw(app);
	terminal_update(&app->terminal);
}
