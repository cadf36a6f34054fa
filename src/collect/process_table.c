#include "collect/process_table.h"

void process_table_deinit(struct process_table *table)
{
	vector_for_each(entry, &table->entries)
		free(*entry);
	vector_free(&table->entries);
	map_deinit(&table->by_pid);
}

struct error *process_table_reset(struct process_table *table, const struct process *process,
				  size_t size, struct process_entry **result)
{
	struct process_entry *entry = map_get_pointer(&table->by_pid, (uint32_t)process->pid);

	if (!entry) {
		AUTO_FREE struct process_entry *added = malloc(size);

		TRY_ALLOC(added);
		TRY(vector_reserve(&table->entries, table->entries.count + 1));
		TRY(map_set_pointer(&table->by_pid, (uint32_t)process->pid, added));
		entry = table->entries.items[table->entries.count++] = TAKE(added);
	}
	memset(entry, 0, size);
	*entry = (struct process_entry){ .pid = process->pid,
					 .serial = process->serial,
					 .executed = process->executed };
	*result = entry;
	return NULL;
}

void process_table_remove(struct process_table *table, size_t index)
{
	map_remove(&table->by_pid, (uint32_t)table->entries.items[index]->pid);
	free(table->entries.items[index]);
	table->entries.items[index] = table->entries.items[--table->entries.count];
}

bool process_entry_has_exited(const struct process_entry *entry, const struct machine *machine)
{
	const struct process *process = machine_find_process(machine, entry->pid);

	return !process || process->serial != entry->serial ||
	       (!process->threads->next && process->threads->exited != STILL_RUNNING);
}
