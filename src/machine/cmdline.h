/* Whose a process is, and what it was told to do. */
#pragma once

#include "base/cursor.h"
#include "machine/machine.h"

MUST_CHECK struct error *process_set_user(struct process *process, const char *user);
/*
 * @words are as in /proc/PID/cmdline. Their secrets are masked here, which is the only way for a
 * command line to come in. No words leave it as it was. If @is_cut, it ends in CUT_MARK.
 */
MUST_CHECK struct error *process_set_cmdline(struct process *process, struct cursor words,
					     bool is_cut);
/* Makes both unknown, as after an exec. */
void process_forget_cmdline(struct process *process);
