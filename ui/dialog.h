/* A box over the view: a text to scroll through, or a menu to choose from. */
#pragma once

#include "ui/canvas.h"

typedef struct error *menu_action(void *context, size_t index);

#define NO_ENTRY SIZE_MAX

/* What was added is kept as it came, so that it can be wrapped anew for another width. */
struct paragraph {
	char *label, *text; /* The text is wrapped in a column of its own, beside the label. */
	enum style style;
	size_t entry; /* This is the entry of the menu that it belongs to, or NO_ENTRY. */
	bool is_one_line;
};

struct dialog_line {
	char *text; /* It is escaped, and begins with the label or with as many spaces. */
	size_t paragraph;
};

/* It is closed while it has no title. */
struct dialog {
	struct canvas *canvas;
	const char *title;
	const char *hint; /* If it is not NULL, it replaces the usual words on the lower edge. */
	VECTOR(struct paragraph) paragraphs;
	VECTOR(struct dialog_line) lines;
	int wrapped_for; /* The lines are for a screen of so many columns. */
	size_t entries;
	size_t selected;     /* This is an entry of a menu, or the first line shown of a text. */
	size_t top;	     /* This is the first line shown of a menu. */
	menu_action *choose; /* NULL for a text */
	void *context;
	bool stays_open; /* Otherwise it is closed before a choice is carried out. */
	/*
	 * A dialog that names keys sets this. A key that it has no use for then closes it and also
	 * does what it says, unless that is to open it again.
	 */
	enum action opened_by;
};

void dialog_open_text(struct dialog *dialog, const char *title);
void dialog_open_menu(struct dialog *dialog, const char *title, menu_action *choose, void *context);
/* Removes all that was added, and keeps the selection. */
void dialog_clear(struct dialog *dialog);
void dialog_close(struct dialog *dialog);

/* In a text, this is wrapped beside its @label. In a menu, it is an entry of one line. */
MUST_CHECK PRINTF(3, 4) struct error *dialog_add(struct dialog *dialog, const char *label,
						 const char *format, ...);
/* The next three are wrapped beside a @label that is as wide as it is given, and may be "". */
MUST_CHECK PRINTF(4, 5) struct error *dialog_add_entry(struct dialog *dialog, enum style style,
						       const char *label, const char *format, ...);
/* Continues the last entry on a new line. */
MUST_CHECK PRINTF(4, 5) struct error *dialog_add_detail(struct dialog *dialog, enum style style,
							const char *label, const char *format, ...);
/* Adds text that cannot be chosen. */
MUST_CHECK PRINTF(4, 5) struct error *dialog_add_note(struct dialog *dialog, enum style style,
						      const char *label, const char *format, ...);

static inline MUST_CHECK struct error *dialog_add_gap(struct dialog *dialog)
{
	return dialog_add_note(dialog, STYLE_PLAIN, "", "%s", "");
}

/* It covers every hotspot that was there, but neither the message nor the function bar. */
void dialog_draw(struct dialog *dialog);
/* Tells whether the request is for the screen behind it, once the caller has closed it. */
bool dialog_passes(const struct dialog *dialog, struct request request);
/* Whatever it has no use for closes it. */
MUST_CHECK struct error *dialog_act(struct dialog *dialog, struct request request);
