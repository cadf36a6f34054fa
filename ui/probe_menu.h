/* Starting and ending probes from the screen. They are placed only once their cost has been
 * accepted. */
#pragma once

#include "collect/probes/probing.h"
#include "ui/dialog.h"
#include "ui/view.h"

/* Fill in the first five, and zero the rest. */
struct probe_menu {
	struct dialog *dialog;
	struct scope *scope;
	struct message *message;
	enum view_id *tab;
	double budget;

	struct probe_subject subject; /* It holds the binary. */
	bool is_measuring, is_asking;
};

void probe_menu_deinit(struct probe_menu *menu);

/* These two say what the next probe_menu_try() is for. @line may be NULL. */
void probe_menu_choose_heap(struct probe_menu *menu);
MUST_CHECK struct error *probe_menu_choose_function(struct probe_menu *menu,
						    const struct line *line);
/* Begins to measure what probes would cost in the process and its descendants. */
MUST_CHECK struct error *probe_menu_try(struct probe_menu *menu, int32_t pid);
/* Opens the menu once the cost is known, and then sets @has_changed. */
MUST_CHECK struct error *probe_menu_update(struct probe_menu *menu, bool *has_changed);

bool scope_has_probes(const struct scope *scope, enum probe_purpose purpose);
/* Does nothing if there are none. */
void scope_remove_probes(const struct scope *scope, enum probe_purpose purpose, const char *reason);
