/* The preferences file: lines of "name = value", and comments that start with #. */
#pragma once

#include "cli/settings.h"

/*
 * Reads $XDG_CONFIG_HOME/ptop/config, before the options so that they win. A bad line becomes a
 * note.
 */
MUST_CHECK struct error *preferences_load(struct settings *settings);
/* The same from text, which it changes. */
MUST_CHECK struct error *preferences_parse(struct settings *settings, const char *name, char *text);
