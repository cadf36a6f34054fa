/* The keys that are about waits. */
#pragma once

#include "ui/dialog.h"
#include "ui/view.h"

/* From CPU time to waiting to wall time. The first use starts sampling waits. */
MUST_CHECK struct error *cycle_waiting(struct scope *scope, struct message *message);
void toggle_idle_threads(struct scope *scope, struct message *message);

/* These do nothing for a line without waits. */
MUST_CHECK struct error *describe_waits(struct dialog *dialog, const struct line *line);
/* The selected line, or for a system call the line of the function that makes it. */
const struct line *waiting_line_of(const struct view *view);
/* Fails for the line of a cause whose thread is not in the history. */
MUST_CHECK struct error *check_cause_is_sampled(const struct line *line);
/* For the line of a cause, the chain that has led to most of it; or else "". */
struct sentence chain_of_line(const struct line *line);

/* A sentence for a CPU view whose target hardly runs, or else "". */
struct sentence waiting_hint(const struct scope *scope, const struct profile *profile);
