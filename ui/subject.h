/* Finds the process, thread, comm or object that a line is about, with a menu if it has several. */
#pragma once

#include "ui/dialog.h"
#include "ui/view.h"

typedef struct error *subject_action(void *context, const struct zoom *subject);

struct subject_menu {
	struct dialog *dialog;
	void *context; /* for the action */
	subject_action *use;
	VECTOR(struct zoom) subjects;
};

static inline struct subject_menu subject_menu_in(struct dialog *dialog, void *context)
{
	return (struct subject_menu){ .dialog = dialog, .context = context };
}

void subject_menu_deinit(struct subject_menu *menu);
/* Calls @use with the value that @line, which may be NULL, has for @key: now, or after a choice. */
MUST_CHECK struct error *with_subject(struct subject_menu *menu, const struct line *line,
				      enum sort_key key, subject_action *use);

/* What a command line adds to its process's @name. The program's own path adds nothing. */
const char *command_beyond_name(const char *cmdline, const char *name);
