/* Times as people type them: 03:00, yesterday 03:00, 2026-12-25 03:00:05, ISO 8601, -10m, or
 * seconds. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

/* Whether FROM,TO needs a clock, as opposed to counting from the first sample. */
bool range_is_by_clock(const char *text);
/* Finds only what is wrong with the text itself. */
MUST_CHECK struct error *check_clock_range(const char *text);
/*
 * @there is what has been recorded, and @now the present, both by the wall clock. The result counts
 * from the start of @there. A time without a date must fit on exactly one day.
 */
MUST_CHECK struct error *parse_clock_range(const char *text, struct time_range there, uint64_t now,
					   struct time_range *range);
/* FROM,TO in seconds from the first sample. NULL is all time. */
MUST_CHECK struct error *parse_seconds_range(const char *text, struct time_range *range);
