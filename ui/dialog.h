/* A box over the view: a text to scroll through, or a menu to choose from. */
#pragma once

#include "ui/canvas.h"

typedef struct error *menu_action(void *context, size_t index);

/* It is closed while it has no title. */
struct dialog {
	struct canvas *canvas;
	const char *title;
	text_vector lines;   /* escaped */
	size_t selected;     /* in a text, the first line shown */
	menu_action *choose; /* NULL for a text */
	void *context;
	bool stays_open; /* after a choice */
};

void dialog_open_text(struct dialog *dialog, const char *title);
void dialog_open_menu(struct dialog *dialog, const char *title, menu_action *choose, void *context);
void dialog_close(struct dialog *dialog);
/* A text is wrapped below its @label; an entry of a menu stays one line. */
MUST_CHECK PRINTF(3, 4) struct error *dialog_add(struct dialog *dialog, const char *label,
						 const char *format, ...);
/* It covers every hotspot that was there. */
void dialog_draw(struct dialog *dialog);
/* Whatever it has no use for closes it. */
MUST_CHECK struct error *dialog_act(struct dialog *dialog, struct request request);
