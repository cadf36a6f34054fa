/* The dialogs that only tell: the help, and a row's details. */
#pragma once

#include "ui/dialog.h"
#include "ui/view.h"

MUST_CHECK struct error *show_help(struct dialog *dialog, enum view_id view);
MUST_CHECK struct error *show_row_info(struct dialog *dialog, const struct view *view);
