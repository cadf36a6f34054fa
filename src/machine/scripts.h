/*
 * The functions that interpreters run. Each is a mapping of its own, in no address space, whose
 * binary is its source file and whose addresses are line numbers. All processes share them.
 */
#pragma once

#include "machine/machine.h"

/* Finds or adds the function, and gives the caller a reference. */
MUST_CHECK struct error *machine_get_script(struct machine *machine, const char *path,
					    const char *name, uint32_t first_line,
					    struct mapping **mapping);
/* Frees those that nothing else refers to. */
void machine_sweep_scripts(struct machine *machine);
