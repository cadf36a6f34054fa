/* The keys that are about waits. */
#pragma once

#include "ui/dialog.h"
#include "ui/view.h"

/* From CPU time to waiting to wall time. The first use starts sampling waits. */
MUST_CHECK struct error *cycle_waiting(struct scope *scope, struct message *message);
void toggle_idle_threads(struct scope *scope, struct message *message);

/* These do nothing for a line without waits. */
MUST_CHECK struct error *describe_waits(struct dialog *dialog, const struct line *line);
/* Zooms to the thread that has ended most of the line's waits, and shows all its time. */
MUST_CHECK struct error *go_to_waker(struct scope *scope, struct message *message,
				     const struct line *line);

/* A sentence for a CPU view whose target hardly runs, or else "". */
struct sentence waiting_hint(const struct scope *scope, const struct profile *profile);
