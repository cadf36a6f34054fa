#include "ui/dialog.h"

#include <stdarg.h>

#include "base/file.h"

#define LABEL_WIDTH 14
#define FRAME_WIDTH 4
#define WIDEST_TEXT 110

void dialog_close(struct dialog *dialog)
{
	text_vector_free(&dialog->lines);
	*dialog = (struct dialog){ .canvas = dialog->canvas };
}

void dialog_open_text(struct dialog *dialog, const char *title)
{
	dialog_close(dialog);
	dialog->title = title;
}

void dialog_open_menu(struct dialog *dialog, const char *title, menu_action *choose, void *context)
{
	dialog_open_text(dialog, title);
	dialog->choose = choose;
	dialog->context = context;
}

struct error *dialog_add(struct dialog *dialog, const char *label, const char *format, ...)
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
	TRY(wrap_text(&dialog->canvas->terminal, text,
		      dialog->choose ? INT_MAX : MIN(COLS - FRAME_WIDTH, WIDEST_TEXT) - indent,
		      &wrapped));
	vector_for_each(line, &wrapped)
		TRY(text_vector_add(&dialog->lines,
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

void dialog_draw(struct dialog *dialog)
{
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
	struct pen box = { &dialog->canvas->terminal, MAX((LINES - (int)height - 2) / 2, 0), left,
			   MIN(left + (int)width + FRAME_WIDTH, COLS), false };

	dialog->canvas->hotspots.count = 0;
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
		canvas_add_hotspot(dialog->canvas, &pen, left, ACTION_CHOOSE, i);
		pen.end++;
		pen.is_selected = false;
		pen_write(&pen, STYLE_HEADING, " ");
	}
	box.y++;
	draw_edge(box, hint);
}

static struct error *choose(struct dialog *dialog, size_t index)
{

	if (index >= dialog->lines.count)
		return NULL;

	struct error *error = dialog->choose(dialog->context, index);

	if (dialog->stays_open)
		dialog->selected = index;
	else
		dialog_close(dialog);
	return error;
}

struct error *dialog_act(struct dialog *dialog, struct request request)
{
	/* The keys are those of the main screen: Space freezes there, and a digit is a sort key. */
	bool is_space = request.action == ACTION_FREEZE && !request.number;
	enum action action = is_space && !dialog->choose ? ACTION_PAGE_DOWN : request.action;

	if (dialog->choose && (action == ACTION_OPEN || is_space))
		return choose(dialog, dialog->selected);
	if (dialog->choose && (action == ACTION_CHOOSE || action == ACTION_TOGGLE_SORT_KEY))
		return choose(dialog, request.number);
	if (is_movement(action)) {
		size_t moved = moved_index(dialog->selected, action, dialog_height(dialog));

		dialog->selected = MIN(moved, saturating_sub(dialog->lines.count, 1));
	} else if (action != ACTION_CHOOSE && action != ACTION_LEFT && action != ACTION_RIGHT) {
		dialog_close(dialog);
	}
	return NULL;
}
