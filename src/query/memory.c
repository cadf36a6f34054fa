#include "query/memory.h"

/* Visits the levels of the query's processes in one session, as far as they lie in @range. */
static struct error *visit_levels(struct session *session, struct time_range range,
				  entry_visitor *visit, void *context)
{
	AUTO(selection_deinit) struct selection selection;

	TRY(selection_init(&selection, &session->history, range, SELECT_RSS));
	return selection_visit_all_spans(&selection, visit, context);
}

struct levels {
	const struct history *history;
	const struct filter *filter;
	struct time_range range;
	struct table *processes;
	timeline_changes changes;
	uint64_t step;
};

static struct error *add_to_process(void *context, const struct entry *entry)
{
	struct levels *levels = context;
	const struct comm *comm = context_at(levels->history, entry->site.context)->comm;
	uint32_t number;

	if (process_is_out(levels->filter, comm))
		return NULL;
	TRY(table_intern(levels->processes, &comm->thread->process, &number));

	struct process_memory *memory = table_at(levels->processes, number);

	if (entry->times.from - levels->history->origin <= levels->range.from)
		memory->use.before = entry->period;
	/* One that exits within the range is shown with the size that it had last. */
	if (entry->times.from >= memory->changed_at) {
		memory->changed_at = entry->times.from;
		memory->use.after = entry->period;
		memory->comm = comm;
	}
	return NULL;
}

struct error *memory_by_process(struct table *processes, const struct query *query)
{
	for (size_t i = 0; i < query->session_count; i++) {
		const struct history *history = &query->sessions[i]->history;
		struct levels levels = { .history = history,
					 .filter = query->filter,
					 .processes = processes,
					 .range = time_range_overlap(query->range,
								     history_range(history)) };

		TRY(visit_levels(query->sessions[i], levels.range, add_to_process, &levels));
	}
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

static struct error *add_to_timeline(void *context, const struct entry *entry)
{
	struct levels *levels = context;
	const struct history *history = levels->history;
	uint64_t from = entry->times.from - history->origin, to = entry->times.to - history->origin;

	if (process_is_out(levels->filter, context_at(history, entry->site.context)->comm))
		return NULL;
	/* Each step has the level at its end, and the last one is there even if it is not whole. */
	if (to == levels->range.to)
		to = ROUND_UP(to, levels->step);
	TRY(vector_push(&levels->changes,
			(struct timeline_change){ .start = from - from % levels->step,
						  .each = entry->period / KIB }));
	return vector_push(&levels->changes,
			   (struct timeline_change){ .start = to - to % levels->step,
						     .each = -(entry->period / KIB) });
}

struct error *memory_timeline(struct timeline *timeline, const struct query *query)
{
	const struct history *history = &query->sessions[0]->history;

	timeline_deinit(timeline);
	timeline_cover(timeline, sessions_range(query->sessions, query->session_count));

	struct levels levels = { .history = history,
				 .filter = query->filter,
				 .range = history_range(history),
				 .step = timeline_step(timeline) };
	struct error *error =
		visit_levels(query->sessions[0], levels.range, add_to_timeline, &levels);

	if (!error)
		error = timeline_apply(timeline, &levels.changes);
	vector_free(&levels.changes);
	return error;
}
