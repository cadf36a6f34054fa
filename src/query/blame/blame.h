/*
 * Charges waits to their causes; docs/blame.md has the rules.
 *
 * Each cause is a span with the thread and the stack of the cause, and the waiters' nanoseconds as
 * its value. Its context is of the event of waits, and its facts have the chain that led to it. So
 * every view, report and export works on causes as it does on waits.
 */
#pragma once

#include "query/scan.h"

/*
 * Replaces the selection of @source by the causes of the waits that the scan's filter names. Their
 * values add up to exactly the time of those waits.
 */
MUST_CHECK struct error *blame_source(struct scan *scan, struct scan_source *source);
