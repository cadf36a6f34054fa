#include "ui/dialog.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"

#define LABEL_WIDTH 14
#define FRAME_WIDTH 4
#define WIDEST_TEXT 110
/* Beside a label on a very narrow screen, a text is cut rather than wrapped letter by letter. */
#define NARROWEST_TEXT 16
/* The header, the box's two edges and the function bar take so many lines. */
#define OTHER_LINES 4

static void free_lines(struct dialog *dialog)
{
	vector_for_each(line, &dialog->lines)
		free(line->text);
	vector_free(&dialog->lines);
}

void dialog_clear(struct dialog *dialog)
{
	free_lines(dialog);
	vector_for_each(paragraph, &dialog->paragraphs) {
		free(paragraph->label);
		free(paragraph->text);
	}
	vector_free(&dialog->paragraphs);
	dialog->entries = 0;
}

void dialog_close(struct dialog *dialog)
{
	dialog_clear(dialog);
	*dialog = (struct dialog){ .canvas = dialog->canvas };
}

void dialog_open_text(struct dialog *dialog, const char *title)
{
	dialog_close(dialog);
	dialog->title = title;
	dialog->wrapped_for = COLS;
}

void dialog_open_menu(struct dialog *dialog, const char *title, menu_action *choose, void *context)
{
	dialog_open_text(dialog, title);
	dialog->choose = choose;
	dialog->context = context;
}

static struct error *wrap_paragraph(struct dialog *dialog, size_t index)
{
	AUTO(text_vector_free) text_vector wrapped = {};
	const struct paragraph *paragraph = &dialog->paragraphs.items[index];
	int indent = (int)text_width(paragraph->label);
	int width =
		MAX(MIN(dialog->wrapped_for - FRAME_WIDTH, WIDEST_TEXT) - indent, NARROWEST_TEXT);

	TRY(wrap_text(&dialog->canvas->terminal, paragraph->text,
		      paragraph->is_one_line ? INT_MAX : width, &wrapped));
	TRY(vector_reserve(&dialog->lines, dialog->lines.count + wrapped.count));
	vector_for_each(text, &wrapped) {
		struct dialog_line line = { .paragraph = index };
		const char *label = text == wrapped.items ? paragraph->label : "";

		if (asprintf(&line.text, "%-*s%s", indent, label, *text) < 0)
			return error_no_memory();
		dialog->lines.items[dialog->lines.count++] = line;
	}
	return NULL;
}

static struct error *wrap_anew(struct dialog *dialog)
{
	free_lines(dialog);
	dialog->wrapped_for = COLS;
	for (size_t i = 0; i < dialog->paragraphs.count; i++)
		TRY(wrap_paragraph(dialog, i));
	return NULL;
}

/* @paragraph comes without its label and its text. */
static PRINTF(4, 0) struct error *add_paragraph(struct dialog *dialog, struct paragraph paragraph,
						const char *label, const char *format,
						va_list arguments)
{
	AUTO_FREE char *text = NULL;

	TRY(vector_reserve(&dialog->paragraphs, dialog->paragraphs.count + 1));
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	TRY_ALLOC(text);
	TRY_ALLOC(paragraph.label = strdup(label));
	paragraph.text = TAKE(text);
	dialog->paragraphs.items[dialog->paragraphs.count++] = paragraph;
	if (paragraph.entry != NO_ENTRY)
		dialog->entries = paragraph.entry + 1;
	return wrap_paragraph(dialog, dialog->paragraphs.count - 1);
}

struct error *dialog_add(struct dialog *dialog, const char *label, const char *format, ...)
{
	struct paragraph paragraph = { .entry = dialog->choose ? dialog->entries : NO_ENTRY,
				       .is_one_line = dialog->choose };
	struct label padded = label ? format_label("%-*s", LABEL_WIDTH, label) : (struct label){};
	va_list arguments;

	va_start(arguments, format);

	struct error *error = add_paragraph(dialog, paragraph, padded.text, format, arguments);

	va_end(arguments);
	return error;
}

struct error *dialog_add_entry(struct dialog *dialog, enum style style, const char *label,
			       const char *format, ...)
{
	struct paragraph paragraph = { .style = style, .entry = dialog->entries };
	va_list arguments;

	va_start(arguments, format);

	struct error *error = add_paragraph(dialog, paragraph, label, format, arguments);

	va_end(arguments);
	return error;
}

struct error *dialog_add_detail(struct dialog *dialog, enum style style, const char *label,
				const char *format, ...)
{
	struct paragraph paragraph = { .style = style, .entry = dialog->entries - 1 };
	va_list arguments;

	assert(dialog->entries);
	va_start(arguments, format);

	struct error *error = add_paragraph(dialog, paragraph, label, format, arguments);

	va_end(arguments);
	return error;
}

struct error *dialog_add_note(struct dialog *dialog, enum style style, const char *label,
			      const char *format, ...)
{
	struct paragraph paragraph = { .style = style, .entry = NO_ENTRY };
	va_list arguments;

	va_start(arguments, format);

	struct error *error = add_paragraph(dialog, paragraph, label, format, arguments);

	va_end(arguments);
	return error;
}

static const struct paragraph *paragraph_at(const struct dialog *dialog, size_t line)
{
	return &dialog->paragraphs.items[dialog->lines.items[line].paragraph];
}

static size_t dialog_height(const struct dialog *dialog)
{
	int room = LINES - OTHER_LINES - dialog->canvas->message_height;

	return MIN(dialog->lines.count, (size_t)MAX(room, 1));
}

/* Brings the selected entry into view. The first and the last bring the notes around them. */
static size_t scroll_menu(struct dialog *dialog, size_t height)
{
	size_t count = dialog->lines.count, first = 0, end = count;

	dialog->selected = MIN(dialog->selected, dialog->entries - 1);
	while (first < count && paragraph_at(dialog, first)->entry != dialog->selected)
		first++;
	while (dialog->selected + 1 < dialog->entries && end > first &&
	       paragraph_at(dialog, end - 1)->entry != dialog->selected)
		end--;
	if (!dialog->selected)
		dialog->top = 0;
	dialog->top = MAX(dialog->top, saturating_sub(end, height));
	dialog->top = MIN(dialog->top, first);
	dialog->top = MIN(dialog->top, count - height);
	return dialog->top;
}

/* Gives the first line to show. */
static size_t scroll_to_selection(struct dialog *dialog, size_t height)
{
	if (dialog->entries)
		return scroll_menu(dialog, height);
	dialog->selected = MIN(dialog->selected, dialog->lines.count - height);
	return dialog->selected;
}

static struct sentence hint_of(const struct dialog *dialog)
{
	bool scrolls = dialog_height(dialog) < dialog->lines.count;
	const char *hint = dialog->entries ? "Enter chooses, Esc closes" : "Esc closes";

	return format_sentence("%s%s", scrolls ? "Arrows and PgDn scroll, " : "",
			       dialog->hint ? dialog->hint : hint);
}

/* The ends of the rows behind the box would read as words and numbers that they are not. */
static void clear_beside(struct pen box)
{
	box.x = 0;
	box.end = COLS;
	pen_fill(&box, STYLE_PLAIN, COLS);
}

static void draw_edge(struct pen pen, const char *text)
{
	clear_beside(pen);
	pen_printf(&pen, STYLE_HEADING, "  %s", text);
	pen_fill(&pen, STYLE_HEADING, pen.end);
}

static void draw_line(struct dialog *dialog, struct pen pen, size_t line)
{
	const struct paragraph *paragraph = paragraph_at(dialog, line);
	int left = pen.x;

	clear_beside(pen);
	pen_write(&pen, STYLE_HEADING, " ");
	pen.end--;
	pen.is_selected = dialog->entries && paragraph->entry == dialog->selected;
	pen_write(&pen, STYLE_PLAIN, " ");
	pen_glyph(&pen, paragraph->style, dialog->lines.items[line].text);
	pen_fill(&pen, STYLE_PLAIN, pen.end);
	canvas_add_hotspot(dialog->canvas, &pen, left, ACTION_CHOOSE, paragraph->entry);
	pen.end++;
	pen.is_selected = false;
	pen_write(&pen, STYLE_HEADING, " ");
}

void dialog_draw(struct dialog *dialog)
{
	/* Short of memory, it shows the lines that it has. */
	if (dialog->wrapped_for != COLS)
		error_free(wrap_anew(dialog));

	size_t height = dialog_height(dialog), top = scroll_to_selection(dialog, height);
	struct sentence hint = hint_of(dialog);
	size_t width = MAX(strlen(hint.text), strlen(dialog->title));

	vector_for_each(line, &dialog->lines) {
		size_t line_width = text_width(line->text);

		width = MAX(width, line_width);
	}

	int left = MAX((COLS - (int)width - FRAME_WIDTH) / 2, 0);
	int room = LINES - dialog->canvas->message_height;
	struct pen box = { .terminal = &dialog->canvas->terminal,
			   .y = MAX((room - (int)height - 2) / 2, 0),
			   .x = left,
			   .end = MIN(left + (int)width + FRAME_WIDTH, COLS) };

	dialog->canvas->hotspots.count = 0;
	draw_edge(box, dialog->title);
	for (size_t line = top; line < top + height; line++) {
		box.y++;
		draw_line(dialog, box, line);
	}
	box.y++;
	draw_edge(box, hint.text);
}

static struct error *choose(struct dialog *dialog, size_t index)
{
	menu_action *action = dialog->choose;
	void *context = dialog->context;

	if (index >= dialog->entries)
		return NULL;
	dialog->selected = index;
	if (!dialog->stays_open)
		dialog_close(dialog);
	return action(context, index);
}

static void move_selection(struct dialog *dialog, enum action movement)
{
	size_t count = dialog->entries ? dialog->entries : dialog->lines.count;
	/* A page of a menu has fewer entries than lines, if those are wrapped. */
	size_t page = dialog_height(dialog) * count / MAX(dialog->lines.count, 1);
	size_t moved = moved_index(dialog->selected, movement, MAX(page, 1));

	dialog->selected = MIN(moved, saturating_sub(count, 1));
}

/* The keys are those of the main screen: Space freezes there, and a digit is a sort key. */
static struct request meaning_in(const struct dialog *dialog, struct request request)
{
	bool is_space = request.action == ACTION_FREEZE && !request.number;

	if (!dialog->entries)
		return is_space ? (struct request){ .action = ACTION_PAGE_DOWN } : request;
	if (request.action == ACTION_OPEN || is_space)
		return (struct request){ ACTION_CHOOSE, dialog->selected };
	if (request.action == ACTION_TOGGLE_SORT_KEY)
		return (struct request){ ACTION_CHOOSE, request.number };
	return request;
}

static bool keeps_it_open(enum action action)
{
	return is_movement(action) || action == ACTION_CHOOSE || action == ACTION_LEFT ||
	       action == ACTION_RIGHT;
}

bool dialog_passes(const struct dialog *dialog, struct request request)
{
	enum action action = meaning_in(dialog, request).action;
	bool only_closes = action == ACTION_BACK || action == ACTION_OPEN ||
			   action == ACTION_QUIT || action == dialog->opened_by;

	return dialog->opened_by && !only_closes && !keeps_it_open(action);
}

struct error *dialog_act(struct dialog *dialog, struct request request)
{
	request = meaning_in(dialog, request);
	if (request.action == ACTION_CHOOSE)
		return choose(dialog, request.number);
	if (is_movement(request.action))
		move_selection(dialog, request.action);
	else if (!keeps_it_open(request.action))
		dialog_close(dialog);
	return NULL;
}
