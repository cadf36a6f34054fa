/* The table of keys, and the small actions that only change what is asked. */
#include "ui/app.h"

bool is_movement(int key)
{
	return moved_index(SIZE_MAX / 2, key, 1) != SIZE_MAX / 2;
}

size_t moved_index(size_t index, int key, size_t page)
{
	switch (key) {
	case KEY_UP:
	case 'k':
		return saturating_sub(index, 1);
	case KEY_DOWN:
	case 'j':
		return index + 1;
	case KEY_PPAGE:
		return saturating_sub(index, page);
	case KEY_NPAGE:
		return index + page;
	case KEY_HOME:
	case 'g':
		return 0;
	case KEY_END:
	case 'G':
		return SIZE_MAX;
	default:
		return index;
	}
}

static struct error *quit(struct app *app, UNUSED int key)
{
	app->is_done = true;
	return NULL;
}

static struct error *redraw(UNUSED struct app *app, UNUSED int key)
{
	terminal_resize();
	return NULL;
}

static struct error *switch_tab(struct app *app, int key)
{
	bool was_annotating = app->annotated.count;

	while (app->annotated.count)
		close_annotation(app);
	if (key == KEY_CLICK_TAB)
		app->tab = app->clicked;
	else if (!was_annotating)
		app->tab = (app->tab + (key == '\t' ? 1 : TAB_COUNT - 1)) % TAB_COUNT;

	choose_view(app);
	return NULL;
}

static struct error *next_event(struct app *app, UNUSED int key)
{
	const struct workspace *workspace = &app->monitor->workspace;

	for (size_t step = 1; step < app->events.count; step++) {
		size_t event = (app->event + step) % app->events.count;

		if (app->monitor->live ||
		    event_has_samples(workspace->sessions.items, workspace->sessions.count,
				      app->events.items[event])) {
			app->event = event;
			mark_stale(app, STALE_TIMELINE);
			return NULL;
		}
	}
	tell(app, STYLE_PLAIN, "there is no other event; -e samples several");
	return NULL;
}

static struct error *toggle_sort_key(struct app *app, int key)
{
	struct sort_keys *keys = &app->options.keys;
	enum sort_key toggled = key - '1';

	if (sort_keys_mask(keys) == KEY_BIT(toggled)) {
		tell(app, STYLE_PLAIN, "%s is the last sort key; turn another on first",
		     sort_key_name(toggled));
		return NULL;
	}
	sort_keys_toggle(keys, toggled);
	if (app->order.by == toggled) {
		app->order.by = ORDER_SELF;
		app->order.inverted = false;
	}
	mark_stale(app, *app->text_filter ? STALE_TIMELINE : STALE_PROFILE);
	return NULL;
}

static struct error *list_sort_keys(struct app *app)
{
	text_vector_free(&app->dialog.lines);
	for (enum sort_key key = 0; key < SORT_KEYS; key++)
		TRY(dialog_add(app, NULL, "%u [%c] %s", key + 1,
			       sort_keys_mask(&app->options.keys) & KEY_BIT(key) ? 'x' : ' ',
			       sort_key_name(key)));
	return NULL;
}

static struct error *choose_sort_key(struct app *app, size_t index)
{
	TRY(toggle_sort_key(app, '1' + (int)index));
	return list_sort_keys(app);
}

static struct error *show_sort_menu(struct app *app, UNUSED int key)
{
	dialog_open(&app->dialog, "Sort keys", choose_sort_key);
	app->dialog.stays_open = true;
	return list_sort_keys(app);
}

static struct error *change_order(struct app *app, int key)
{
	struct row_order *order = &app->order;
	unsigned columns[SORT_KEYS + 2] = { ORDER_SELF, ORDER_TOTAL };
	size_t count = app->layout.total ? 2 : 1, current = 0;

	if (!app->view->type->is_orderable) {
		tell(app, STYLE_PLAIN, "the %s view has an order of its own",
		     app->view->type->name);
		return NULL;
	}
	for (size_t i = 0; i < app->options.keys.count; i++)
		columns[count++] = app->options.keys.keys[i];
	for (size_t i = 0; i < count; i++)
		current = columns[i] == order->by ? i : current;

	unsigned wanted = key == KEY_CLICK_HEADING ? app->clicked
			  : key == 'I'		   ? order->by
				       : columns[(current + (key == '>' ? 1 : count - 1)) % count];

	order->inverted = wanted == order->by && !order->inverted;
	order->by = wanted;
	mark_stale(app, STALE_LINES);
	return NULL;
}

static struct error *toggle_hidden(struct app *app, int key)
{
	bool *hidden = key == 'K' ? &app->filter.hide_kernel : &app->filter.hide_user;

	*hidden = !*hidden;
	mark_stale(app, STALE_TIMELINE);
	return NULL;
}

static struct error *toggle_inlines(struct app *app, UNUSED int key)
{
	app->options.inlines = !app->options.inlines;
	tell(app, STYLE_PLAIN, "inlined functions are %s",
	     app->options.inlines ? "frames of their own, where there is debug information"
				  : "part of their callers");
	mark_stale(app, STALE_PROFILE);
	return NULL;
}

static struct error *select_clicked(struct app *app, UNUSED int key)
{
	if (app->clicked == app->view->selected && app->view->chosen)
		return handle_key(app, KEY_RETURN);
	view_select(app->view, app->clicked);
	return NULL;
}

#define HEADING(text)                                                                              \
	{                                                                                          \
		.label = (text)                                                                    \
	}

const struct binding common_bindings[] = {
	{ { KEY_F(1), 'h', '?' }, show_help, NULL, NULL, "F1", "Help", 0 },
	HEADING("Rows"),
	{ { KEY_UP, KEY_DOWN, 'j', 'k', KEY_PPAGE, KEY_NPAGE, KEY_HOME, KEY_END, 'g', 'G' },
	  view_move,
	  "arrows j k",
	  "move; also PgUp, PgDn, Home, End and the mouse",
	  NO_BAR },
	{ { KEY_RIGHT, KEY_LEFT, 'E', 'C' },
	  view_fold,
	  "Right Left",
	  "unfold or fold a row's calls; E and C all rows'",
	  NO_BAR },
	{ { KEY_F(3), 'n', 'N' },
	  search,
	  "F3 n N",
	  "search; next and previous match",
	  "F3",
	  "Search",
	  6 },
	{ { KEY_F(4), '/' },
	  open_filter,
	  "/ F4",
	  "filter the rows; their shares stay as they were",
	  "F4",
	  "Filter",
	  4 },
	{ { '1', '2', '3', '4', '5', '6', '7', '8', '9' },
	  toggle_sort_key,
	  "1 to 9",
	  "sort key: comm pid tid dso sym srcline cpu cgroup trace",
	  NO_BAR },
	{ { KEY_F(6) }, show_sort_menu, "F6", "the same as a menu", "F6", "Sort", 5 },
	{ { '<', '>', 'I', KEY_CLICK_HEADING },
	  change_order,
	  "< > I",
	  "order by another column; invert",
	  NO_BAR },
	{ { 'K', 'U' }, toggle_hidden, "K U", "hide samples in the kernel; in user code", NO_BAR },
	{ { 'L' }, toggle_inlines, "L", "show inlined functions as frames", NO_BAR },
	HEADING("Time"),
	{ { ' ', 'f' },
	  toggle_freeze,
	  "Space f",
	  "freeze, or go on; sampling never stops",
	  "Space",
	  "Freeze",
	  0 },
	{ { 's', 'S' },
	  save_history,
	  "s S",
	  "freeze and save the window; save the whole history",
	  "s",
	  "Save",
	  1 },
	{ { '[', ']' },
	  move_window,
	  "[ ]",
	  "move the window a second; or drag on the strip",
	  "[ ]",
	  "Time",
	  2 },
	{ { '{', '}' },
	  jump_to_spike,
	  "{ }",
	  "go to the previous or next spike",
	  "{ }",
	  "Spike",
	  7 },
	{ { '+', '-', '=' }, resize_window, "+ -", "widen or narrow the window", NO_BAR },
	{ { 'z' }, count_from_now, "z", "start counting from now", NO_BAR },
	{ { 'm' }, mark_baseline, "m", "mark the window as the baseline", NO_BAR },
	{ { 'M' }, unmark_baseline, "M", "drop the baseline", NO_BAR },
	{ { 'x' },
	  toggle_comparison,
	  "x",
	  "what changed since the baseline, or the time before",
	  NO_BAR },
	HEADING("Detail"),
	{ { KEY_RETURN },
	  drill_down,
	  "Enter",
	  "drill down: process, thread, then instructions",
	  "Enter",
	  "Drill",
	  3 },
	{ { KEY_ESCAPE, KEY_BACKSPACE }, back_up, "Esc", "back up; Backspace too", NO_BAR },
	{ { 'p', 't', 'c', 'd' },
	  zoom_to_selection,
	  "p t c d",
	  "zoom to the row's process, thread, comm, object",
	  NO_BAR },
	{ { 'a' },
	  annotate_selection,
	  "a",
	  "annotate: source lines and instructions",
	  "a",
	  "Annotate",
	  9 },
	{ { 'i' },
	  show_row_info,
	  "i",
	  "everything about the row, and why it may have no name",
	  NO_BAR },
	{ { 'D' }, start_stack_copies, "D", "DWARF stacks for the row's process", NO_BAR },
	HEADING("Other"),
	{ { '\t', KEY_BTAB, KEY_CLICK_TAB },
	  switch_tab,
	  "Tab",
	  "next view; Shift-Tab the previous",
	  "Tab",
	  "View",
	  8 },
	{ { 'e' }, next_event, "e", "next event", NO_BAR },
	{ { 'X' }, choose_export, "X", "export what is on screen", NO_BAR },
	{ { 'o' }, show_command_output, "o", "what the COMMAND has printed", NO_BAR },
	{ { CONTROL('L') }, redraw, NULL, NULL, NO_BAR },
	{ { KEY_CLICK_LINE }, select_clicked, NULL, NULL, NO_BAR },
	{ { KEY_F(10), 'q' }, quit, "q F10", "quit", "F10", "Quit", 0 },
	{},
};

static const struct binding *find_binding(const struct binding *binding, int key)
{
	for (; binding->run || binding->label; binding++)
		for (size_t i = 0; i < MAX_BINDING_KEYS && binding->keys[i]; i++)
			if (binding->keys[i] == key)
				return binding;
	return NULL;
}

struct error *handle_key(struct app *app, int key)
{
	mark_stale(app, STALE_SCREEN);
	if (key == KEY_RESIZE || key == KEY_UNKNOWN_SEQUENCE)
		return NULL;
	*app->message_text = '\0';
	if (key == KEY_PASTE)
		return handle_paste(app);
	if (app->dialog.title)
		return dialog_handle_key(app, key);
	if (app->prompt)
		return handle_prompt_key(app, key);

	const struct binding *binding =
		find_binding(app->view->type->bindings, key) ?: find_binding(common_bindings, key);

	return binding ? binding->run(app, key) : NULL;
}
