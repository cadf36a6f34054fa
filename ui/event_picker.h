/* Adding any event to a live session: a prompt for its name, below a menu of those that match. */
#pragma once

#include "base/vector.h"
#include "ui/scope.h"

struct app;

/* What one name has added, which is several events if it is a list or a pattern. */
struct addition {
	char *name;
	u32_vector events; /* These are positions in the recording. */
	bool is_paused;
};

/* All zeroes is empty. */
struct event_picker {
	text_vector names, descriptions; /* These are of the machine's events. */
	text_vector notes;		 /* They tell what could not be listed. */
	text_vector choices;		 /* These are the entries of the menu. */
	VECTOR(struct addition) additions;
};

void event_picker_deinit(struct event_picker *picker);

MUST_CHECK struct error *event_picker_open(struct app *app);
/* Lists the events that match what has been typed. */
MUST_CHECK struct error *event_picker_list(struct app *app);

/* Begins to sample @name, which is as -e takes it, and shows it. */
MUST_CHECK struct error *add_event(struct app *app, const char *name);
/* Pauses it, or else lets it go on and shows it. */
MUST_CHECK struct error *toggle_addition(struct app *app, struct addition *addition);
