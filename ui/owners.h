/* Whose a row's samples were: the parts of the dialog of i that are about processes. */
#pragma once

#include "ui/dialog.h"
#include "ui/view.h"

/* The processes of a line, heaviest first, once for each user and command line that they had. */
struct owners {
	const struct scope *scope;
	const struct line *line;
	uint64_t identity;	/* of the line's row, by the line's keys */
	struct profile profile; /* It holds what the table refers to. */
	struct table table;
};

/* @line must have a row. Call owners_deinit() after a failure too. */
MUST_CHECK struct error *owners_find(struct owners *owners, const struct scope *scope,
				     const struct line *line);
void owners_deinit(struct owners *owners);

/* This takes few lines, however long the command line is, so that the dialog can begin with it. */
MUST_CHECK struct error *describe_main_owner(struct dialog *dialog, const struct owners *owners);
/* Adds what that has left out: the whole of its command line, and the other processes. */
MUST_CHECK struct error *describe_other_owners(struct dialog *dialog, const struct owners *owners);
