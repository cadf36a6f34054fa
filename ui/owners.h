/* Whose a row's samples were: the part of the dialog of i that is about processes. */
#pragma once

#include "ui/dialog.h"
#include "ui/view.h"

MUST_CHECK struct error *describe_owners(struct dialog *dialog, const struct scope *scope,
					 const struct line *line);
