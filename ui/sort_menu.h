/* Turning sort keys on and off, by their digits or in a menu. */
#pragma once

#include "ui/dialog.h"
#include "ui/message.h"
#include "ui/scope.h"

struct sort_menu {
	struct dialog *dialog;
	struct scope *scope;
	struct message *message;
};

/* The last key stays on. */
void toggle_sort_key(struct scope *scope, struct message *message, enum sort_key key);
MUST_CHECK struct error *sort_menu_open(struct sort_menu *menu);
