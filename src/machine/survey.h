/* Learning from /proc what the records did not tell: it predates them, or they were lost. */
#pragma once

#include "machine/machine.h"

/* The kernel's image, modules and BPF programs. */
MUST_CHECK struct error *survey_kernel(struct machine *machine);
MUST_CHECK struct error *survey_modules(struct machine *machine);
MUST_CHECK struct error *survey_cgroups(struct machine *machine);

/*
 * Replaces what is known of a process. Changed names begin at @time. If the process is gone, its
 * threads lose their names and it loses its maps, since they may be those of an earlier program.
 */
MUST_CHECK struct error *survey_process(struct machine *machine, int32_t pid, uint64_t time);
/* Surveys the processes given, or all of them. */
MUST_CHECK struct error *survey_processes(struct machine *machine, const i32_vector *pids);
/* Ends the threads whose EXIT was missed. */
MUST_CHECK struct error *survey_exits(struct machine *machine, uint64_t time);
