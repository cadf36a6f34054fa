/* What the files of this folder share. */
#pragma once

#include "machine/machine.h"

/* A NULL @name stands for the placeholder. Giving a thread the name it has is no change. */
MUST_CHECK struct error *thread_rename(struct thread *thread, const char *name, uint64_t time,
				       bool from_exec);

MUST_CHECK struct error *process_map(struct process *process, const struct record *record);
MUST_CHECK struct error *process_inherit_maps(struct process *child, const struct process *parent,
					      uint64_t time);
void process_forget_maps(struct process *process);
MUST_CHECK struct error *machine_map_kernel(struct machine *machine,
					    const struct mmap_record *mmap);
MUST_CHECK struct error *machine_map_ksymbol(struct machine *machine, const struct record *record);
