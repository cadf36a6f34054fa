/* The help: questions with the keys that answer them, and then every key. */
#pragma once

#include "ui/dialog.h"

MUST_CHECK struct error *show_help(struct dialog *dialog, enum view_id view);
