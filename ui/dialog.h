/* A box over the view: a text to scroll through, or a menu to choose from. */
#pragma once

#include "query/query.h"
#include "ui/pen.h"

struct app;

typedef struct error *dialog_action(struct app *app, size_t index);
typedef struct error *subject_action(struct app *app, const struct zoom *subject);

/* All zeroes is closed. */
struct dialog {
	const char *title;
	text_vector lines;     /* escaped */
	size_t selected;       /* in a text, the first line shown */
	dialog_action *choose; /* NULL for a text */
	bool stays_open;       /* after a choice */
	/* For a menu of things to zoom to, and what to do with the one chosen: */
	VECTOR(struct zoom) subjects;
	subject_action *use_subject;
};

void dialog_open(struct dialog *dialog, const char *title, dialog_action *choose);
void dialog_close(struct dialog *dialog);
/* A text is wrapped below its @label; an entry of a menu stays one line. */
MUST_CHECK PRINTF(3, 4) struct error *dialog_add(struct app *app, const char *label,
						 const char *format, ...);
void dialog_draw(struct app *app);
MUST_CHECK struct error *dialog_handle_key(struct app *app, int key);
