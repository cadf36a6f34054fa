#include "ui/prompt.h"

#include "ui/keyboard.h"

void prompt_open(struct prompt *prompt, struct scope *scope, enum prompt_kind kind)
{
	*prompt = (struct prompt){ kind, .is_fresh = true };
	if (kind == PROMPT_FILTER)
		scope->zooms_under_filter = scope->filter.zooms.count;
}

static char *text_of(const struct prompt *prompt, const struct scope *scope)
{
	if (prompt->kind == PROMPT_TIME || prompt->kind == PROMPT_EVENT)
		return (char *)prompt->text;
	return (char *)(prompt->kind == PROMPT_FILTER ? scope->text_filter : scope->search);
}

static void edit_text(char *text, int key, bool is_fresh)
{
	size_t length = strlen(text);

	if (key == KEY_ESCAPE || key == CONTROL('U')) {
		length = 0;
	} else if (key == KEY_BACKSPACE) {
		while (length && (text[--length] & 0xc0) == 0x80)
			;
	} else if (length + 1 < MAX_QUESTION_TEXT || is_fresh) {
		length = is_fresh ? 0 : length;
		text[length++] = (char)key;
	}
	text[length] = '\0';
}

bool prompt_type(struct prompt *prompt, struct scope *scope, int key)
{
	if (key > UINT8_MAX && key != KEY_BACKSPACE)
		return false;
	if (key >= ' ' || key == KEY_ESCAPE || key == CONTROL('U')) {
		edit_text(text_of(prompt, scope), key, prompt->is_fresh);
		prompt->is_fresh = false;
	}
	if (key == KEY_RETURN || key == KEY_ESCAPE)
		prompt->kind = PROMPT_NONE;
	return true;
}

void draw_prompt(const struct prompt *prompt, const struct scope *scope, struct pen *pen)
{
	static const struct {
		const char *title, *hint;
	} words[] = {
		[PROMPT_FILTER] = { " Filter: ", "   Enter keeps, Esc clears" },
		[PROMPT_SEARCH] = { " Search: ", "   Enter keeps, F3 next, Esc clears" },
		[PROMPT_TIME] = { " Go to: ", "   03:00, yesterday 03:00, -10m, or FROM,TO" },
		[PROMPT_EVENT] = { " Event: ", "   a part of its name, or as -e takes it" },
	};
	const char *text = text_of(prompt, scope);

	pen_write(pen, STYLE_SELECTED, words[prompt->kind].title);
	pen_write(pen, STYLE_PLAIN, " ");
	while (*text && pen_measure(pen, text) >= pen_room(pen))
		text++;
	pen_write(pen, STYLE_BOLD, text);
	pen_write(pen, STYLE_SELECTED, " ");
	pen_write(pen, STYLE_DIM, words[prompt->kind].hint);
}
