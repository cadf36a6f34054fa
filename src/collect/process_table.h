/* What a collector keeps for each process that it has met. An entry begins anew at an exec. */
#pragma once

#include "machine/machine.h"

/* Each entry begins with this. The rest of a new one is zeroed. */
struct process_entry {
	int32_t pid;
	uint64_t serial, executed;
};

struct process_table {
	VECTOR(struct process_entry *) entries; /* They may be sorted in any order. */
	struct map by_pid;
};

void process_table_deinit(struct process_table *table);
/* Makes a new entry of @size bytes, in place of any that has the same pid. */
MUST_CHECK struct error *process_table_reset(struct process_table *table,
					     const struct process *process, size_t size,
					     struct process_entry **entry);
/* Frees the entry at @index, and moves the last one there. */
void process_table_remove(struct process_table *table, size_t index);
bool process_entry_has_exited(const struct process_entry *entry, const struct machine *machine);

static inline MUST_CHECK struct error *process_table_get(struct process_table *table,
							 const struct process *process, size_t size,
							 struct process_entry **entry)
{
	*entry = map_get_pointer(&table->by_pid, (uint32_t)process->pid);
	if (*entry && (*entry)->serial == process->serial &&
	    (*entry)->executed == process->executed)
		return NULL;
	return process_table_reset(table, process, size, entry);
}
