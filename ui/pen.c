#include "ui/pen.h"

#include <stdarg.h>

#include "base/shorten.h"

static const char *escape(struct terminal *terminal, const char *text)
{
	terminal->escaped.size = 0;
	text_escape(&terminal->escaped, text, terminal->text_style);
	return buffer_text(&terminal->escaped);
}

int pen_measure(const struct pen *pen, const char *text)
{
	return (int)text_width(escape(pen->terminal, text));
}

static void move_to(const struct pen *pen, enum style style)
{
	attrset(pen->terminal->styles[pen->is_selected ? STYLE_SELECTED : style]);
	move(pen->y, pen->x);
}

void pen_glyph(struct pen *pen, enum style style, const char *glyph)
{
	AUTO_BUFFER struct buffer marked = {};
	size_t length = text_prefix(glyph, pen_room(pen));
	const char *rest = glyph + length;

	if (pen->y < 0 || pen->y >= LINES || !pen_room(pen))
		return;
	move_to(pen, style);
	/* Without a mark, "pid 16712" could read as "pid 167". */
	if (rest[strspn(rest, " ")]) {
		text_shorten_end(&marked, glyph, pen_room(pen), pen->terminal->glyphs->ellipsis);
		glyph = buffer_text(&marked);
		length = marked.size;
	}
	if (*rest)
		hline(' ', pen_room(pen));
	addnstr(glyph, (int)length);
	pen->x = *rest ? pen->end : pen->x + (int)text_width(glyph);
}

void pen_write(struct pen *pen, enum style style, const char *text)
{
	pen_glyph(pen, style, escape(pen->terminal, text));
}

void pen_printf(struct pen *pen, enum style style, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	pen_write(pen, style, text);
}

void pen_fill(struct pen *pen, enum style style, int x)
{
	x = MIN(x, pen->end);
	if (pen->y < 0 || pen->y >= LINES || pen->x >= x)
		return;
	move_to(pen, style);
	hline(' ', x - pen->x);
	pen->x = x;
}

static void shorten_symbol(struct terminal *terminal, const char *text, const char *const *rivals,
			   int width)
{
	struct buffer escaped[MAX_RIVALS] = {};
	const char *texts[MAX_RIVALS + 1] = {};
	size_t count = 0;

	for (; rivals && rivals[count]; count++) {
		assert(count < MAX_RIVALS);
		text_escape(&escaped[count], rivals[count], terminal->text_style);
		texts[count] = buffer_text(&escaped[count]);
	}
	text_shorten_apart(&terminal->shortened, text, texts, width, terminal->glyphs->ellipsis);
	while (count)
		buffer_deinit(&escaped[--count]);
}

const char *pen_fit(const struct pen *pen, int width, enum alignment alignment, const char *text,
		    const char *const *rivals)
{
	struct terminal *terminal = pen->terminal;
	const char *ellipsis = terminal->glyphs->ellipsis;
	struct buffer *fitted = &terminal->shortened;

	fitted->size = 0;
	if (alignment == ALIGN_SYMBOL)
		symbol_for_reading(fitted, text);
	text = escape(terminal, alignment == ALIGN_SYMBOL ? buffer_text(fitted) : text);
	fitted->size = 0;
	if ((int)text_width(text) <= width)
		return text;
	if (alignment == ALIGN_SYMBOL)
		shorten_symbol(terminal, text, rivals, width);
	else if (alignment == ALIGN_MIDDLE)
		text_shorten_middle(fitted, text, width, ellipsis);
	else if (alignment == ALIGN_COMMAND)
		text_shorten_command(fitted, text, width, ellipsis);
	else
		text_shorten_end(fitted, text, width, ellipsis);
	return buffer_text(fitted);
}

void pen_cell(struct pen *pen, enum style style, int width, enum alignment alignment,
	      const char *text)
{
	int end = pen->x + width;

	/* A number that is cut would be a wrong number. */
	if (width <= 0 ||
	    (alignment == ALIGN_RIGHT && (end > pen->end || pen_measure(pen, text) > width))) {
		pen_fill(pen, style, end);
		return;
	}
	text = pen_fit(pen, MIN(width, pen_room(pen)), alignment, text, NULL);
	if (alignment == ALIGN_RIGHT)
		pen_fill(pen, style, end - (int)text_width(text));
	pen_glyph(pen, style, text);
	pen_fill(pen, style, end);
}

void pen_bar(struct pen *pen, enum style style, double level)
{
	int step = level > 0 ? (int)(MIN(level, 1) * (BAR_LEVELS - 1) + 0.5) : 0;

	pen_glyph(pen, style, pen->terminal->glyphs->bars[step]);
}

struct error *wrap_text(const struct terminal *terminal, const char *untrusted, int width,
			text_vector *lines)
{
	AUTO_BUFFER struct buffer escaped = {};

	text_escape(&escaped, untrusted, terminal->text_style);

	const char *text = buffer_text(&escaped);

	do {
		size_t length = text_prefix(text, MAX(width, 2));
		const char *space = text[length] ? memrchr(text, ' ', length + 1) : NULL;

		if (space && (size_t)(space - text) > length / 2)
			length = space - text;
		TRY(text_vector_add(lines, text, length));
		text += length + (text[length] == ' ');
	} while (*text);
	return buffer_check(&escaped);
}
