#include "ui/app.h"

#include <stdarg.h>

#define LABEL_WIDTH 14
#define FRAME_WIDTH 4
#define WIDEST_TEXT 110

void dialog_close(struct dialog *dialog)
{
	text_vector_free(&dialog->lines);
	vector_for_each(subject, &dialog->subjects)
		free(subject->name);
	vector_free(&dialog->subjects);
	*dialog = (struct dialog){};
}

void dialog_open(struct dialog *dialog, const char *title, dialog_action *choose)
{
	dialog_close(dialog);
	dialog->title = title;
	dialog->choose = choose;
}

struct error *dialog_add(struct app *app, const char *label, const char *format, ...)
{
	AUTO(text_vector_free) text_vector wrapped = {};
	AUTO_FREE char *text = NULL;
	int indent = label ? LABEL_WIDTH : 0;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	TRY_ALLOC(text);
	TRY(wrap_text(&app->terminal, text,
		      app->dialog.choose ? INT_MAX : MIN(COLS - FRAME_WIDTH, WIDEST_TEXT) - indent,
		      &wrapped));
	vector_for_each(line, &wrapped)
		TRY(text_vector_add(&app->dialog.lines,
				    path_format("%-*s%.2000s", indent,
						label && line == wrapped.items ? label : "", *line)
					    .text,
				    PATH_MAX));
	return NULL;
}

static size_t dialog_height(const struct dialog *dialog)
{
	return MIN(dialog->lines.count, (size_t)MAX(LINES - 4, 1));
}

static void draw_edge(struct pen pen, const char *text)
{
	pen_printf(&pen, STYLE_HEADING, "  %s", text);
	pen_fill(&pen, STYLE_HEADING, pen.end);
}

void dialog_draw(struct app *app)
{
	struct dialog *dialog = &app->dialog;
	size_t height = dialog_height(dialog), count = dialog->lines.count;
	const char *hint = dialog->choose   ? "Enter chooses, Esc closes"
			   : height < count ? "Arrows and PgDn scroll, Esc closes"
					    : "Esc closes";
	size_t width = MAX(strlen(hint), strlen(dialog->title));

	vector_for_each(line, &dialog->lines) {
		size_t line_width = text_width(*line);

		width = MAX(width, line_width);
	}
	dialog->selected =
		MIN(dialog->selected, dialog->choose ? saturating_sub(count, 1) : count - height);

	size_t top =
		dialog->choose ? saturating_sub(dialog->selected + 1, height) : dialog->selected;
	int left = MAX((COLS - (int)width - FRAME_WIDTH) / 2, 0);
	struct pen box = { &app->terminal, MAX((LINES - (int)height - 2) / 2, 0), left,
			   MIN(left + (int)width + FRAME_WIDTH, COLS), false };

	draw_edge(box, dialog->title);
	for (size_t i = top; i < top + height; i++) {
		box.y++;

		struct pen pen = box;

		pen_write(&pen, STYLE_HEADING, " ");
		pen.end--;
		pen.is_selected = dialog->choose && i == dialog->selected;
		pen_write(&pen, STYLE_PLAIN, " ");
		pen_glyph(&pen, STYLE_PLAIN, dialog->lines.items[i]);
		pen_fill(&pen, STYLE_PLAIN, pen.end);
		add_hotspot(app, &pen, left, KEY_CLICK_DIALOG, i);
		pen.end++;
		pen.is_selected = false;
		pen_write(&pen, STYLE_HEADING, " ");
	}
	box.y++;
	draw_edge(box, hint);
}

static struct error *choose(struct app *app, size_t index)
{
	struct dialog *dialog = &app->dialog;

	if (index >= dialog->lines.count)
		return NULL;

	struct error *error = dialog->choose(app, index);

	if (dialog->stays_open)
		dialog->selected = index;
	else
		dialog_close(dialog);
	return error;
}

struct error *dialog_handle_key(struct app *app, int key)
{
	struct dialog *dialog = &app->dialog;
	size_t moved =
		moved_index(dialog->selected, key == ' ' && !dialog->choose ? KEY_NPAGE : key,
			    dialog_height(dialog));

	if (dialog->choose && (key == KEY_RETURN || key == ' '))
		return choose(app, dialog->selected);
	if (dialog->choose && key == KEY_CLICK_DIALOG)
		return choose(app, app->clicked);
	if (dialog->choose && key >= '1' && key <= '9')
		return choose(app, key - '1');
	if (key == ' ' || is_movement(key))
		dialog->selected = MIN(moved, saturating_sub(dialog->lines.count, 1));
	else if (key != KEY_CLICK_DIALOG && key != KEY_LEFT && key != KEY_RIGHT)
		dialog_close(dialog);
	return NULL;
}
