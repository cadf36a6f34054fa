#include "query/memory.h"

/* A process is known by its first reading, or else has not changed for as long as the history. */
static struct error *find_process(struct table *processes, const struct process *process,
				  uint64_t bytes, struct process_memory **entry)
{
	uint32_t count = processes->count, number;

	TRY(table_intern(processes, &process, &number));
	*entry = table_at(processes, number);
	if (number == count)
		(*entry)->use = (struct memory_use){ bytes, bytes };
	return NULL;
}

static struct error *add_session(struct table *processes, const struct session *session,
				 const struct query *query)
{
	const struct history *history = &session->history;
	slice_vector slices = history_slices_in(history, ALL_TIME);
	struct process_memory *entry;

	vector_for_each(slice, &slices) {
		vector_for_each(reading, &(*slice)->residences) {
			uint64_t time = history_offset_of(history, reading->time);

			if (process_is_out(query->filter, reading->comm))
				continue;
			TRY(find_process(processes, reading->comm->thread->process, reading->before,
					 &entry));
			if (time < query->range.from)
				entry->use.before = reading->after;
			/* One that exits within the range is shown with the size that it had last.
			 */
			if (time < query->range.from || (time < query->range.to && reading->after))
				entry->use.after = reading->after;
		}
	}
	map_for_each(slot, &session->machine.processes) {
		const struct process *process = map_slot_pointer(slot);

		if (process->resident && !process->is_newborn &&
		    !process_is_out(query->filter, process->threads->newest))
			TRY(find_process(processes, process, process->resident, &entry));
	}
	return NULL;
}

struct error *memory_by_process(struct table *processes, const struct query *query)
{
	for (size_t i = 0; i < query->session_count; i++)
		TRY(add_session(processes, query->sessions[i], query));
	return NULL;
}

struct memory_use memory_of(const struct table *processes, const struct process *process)
{
	uint32_t number = table_find(processes, &process);

	return number == TABLE_ABSENT ? (struct memory_use){}
				      : ((struct process_memory *)table_at(processes, number))->use;
}

struct memory_use memory_of_all(const struct table *processes)
{
	struct memory_use sum = {};

	for (uint32_t i = 0; i < processes->count; i++) {
		const struct process_memory *entry = table_at(processes, i);

		sum.before += entry->use.before;
		sum.after += entry->use.after;
	}
	return sum;
}

struct error *memory_timeline(struct timeline *timeline, const struct query *query)
{
	AUTO(table_deinit) struct table processes = NO_MEMORY_USES;
	const struct history *history = &query->sessions[0]->history;
	slice_vector slices = history_slices_in(history, ALL_TIME);
	uint64_t sum = 0;

	timeline_deinit(timeline);
	TRY(memory_by_process(&processes,
			      &(struct query){ query->sessions, 1, .filter = query->filter }));

	uint64_t level = memory_of_all(&processes).before;

	timeline->range = sessions_range(query->sessions, query->session_count);
	for (size_t i = 0; i < slices.count; i++) {
		const struct slice *slice = slices.items[i];
		uint64_t end = i + 1 < slices.count ? slices.items[i + 1]->start
						    : slice->start + SLICE_LENGTH;

		vector_for_each(reading, &slice->residences)
			if (!process_is_out(query->filter, reading->comm))
				level = saturating_sub(level + reading->after, reading->before);
		/* A file has no slices where nothing happened, and a minute of that is shown. */
		for (uint64_t at = slice->start; at < MIN(end, slice->start + 60 * SECOND);
		     at += SLICE_LENGTH)
			TRY(vector_push(&timeline->points,
					(struct timeline_point){ at - history->origin,
								 sum += level / KIB }));
	}
	return NULL;
}
