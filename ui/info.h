/* The dialog with a row's details. */
#pragma once

#include "ui/dialog.h"
#include "ui/view.h"

MUST_CHECK struct error *show_row_info(struct dialog *dialog, const struct view *view);
