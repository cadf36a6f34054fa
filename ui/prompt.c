/* Typing a filter or a search. */
#include "ui/app.h"

struct error *open_filter(struct app *app, UNUSED int key)
{
	app->prompt = PROMPT_FILTER;
	app->zooms_under_filter = app->filter.zooms.count;
	app->prompt_is_fresh = true;
	return NULL;
}

struct error *search(struct app *app, int key)
{
	if (key != KEY_F(3) && *app->search)
		return view_search(app, key == 'n' ? 1 : -1, 1);
	app->prompt = PROMPT_SEARCH;
	app->prompt_is_fresh = true;
	return NULL;
}

static void edit_text(char *text, int key, bool is_fresh)
{
	size_t length = strlen(text);

	if (key == KEY_ESCAPE || key == CONTROL('U')) {
		length = 0;
	} else if (key == KEY_BACKSPACE) {
		while (length && (text[--length] & 0xc0) == 0x80)
			;
	} else if (length + 1 < TEXT_INPUT_SIZE || is_fresh) {
		length = is_fresh ? 0 : length;
		text[length++] = (char)key;
	}
	text[length] = '\0';
}

/* The text applies as it is typed. Typing replaces what an earlier prompt left, and Backspace edits
 * it. */
struct error *handle_prompt_key(struct app *app, int key)
{
	bool is_filter = app->prompt == PROMPT_FILTER;

	if (key == KEY_F(3) && !is_filter)
		return view_search(app, 1, 1);
	if (key == KEY_RETURN || key == KEY_ESCAPE || (key > UINT8_MAX && key != KEY_BACKSPACE))
		app->prompt = PROMPT_NONE;
	if (key > UINT8_MAX && key != KEY_BACKSPACE)
		return refresh_lines(app) ?: handle_key(app, key);
	if (key < ' ' && key != KEY_ESCAPE && key != CONTROL('U'))
		return NULL;
	edit_text(is_filter ? app->text_filter : app->search, key,
		  TAKE_OR(app->prompt_is_fresh, false));
	mark_stale(app, STALE_LINES);
	app->timeline_is_stale |= is_filter;
	return is_filter ? NULL : view_search(app, 1, 0);
}

struct error *handle_paste(struct app *app)
{
	if (!app->prompt) {
		tell(app, STYLE_WARNING, "pasted text is ignored; after / it filters the rows");
		return NULL;
	}
	for (const char *at = app->keyboard.paste; *at; at++)
		TRY(handle_prompt_key(app, (unsigned char)*at));
	return NULL;
}
