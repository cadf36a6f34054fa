/*
 * Tells the waits of threads that have nothing to do from those of threads that are stuck. Any
 * doubt counts as stuck. docs/waits.md has the rules.
 */
#pragma once

#include "query/scan.h"

/* Sets the source's idle_waits for its selection. */
MUST_CHECK struct error *find_idle_waits(struct scan *scan, struct scan_source *source);
