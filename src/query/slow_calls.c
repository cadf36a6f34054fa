#include "query/slow_calls.h"

#include "base/table.h"

/* The calls of one thread or process. Once all are there, each list is in order and disjoint. */
struct task_calls {
	const void *task; /* the key */
	range_vector wanted, unwanted;
};

struct slow_calls {
	struct selection selection;
	uint64_t threshold;
	bool wants_others;
	struct table tasks;
	struct map shared_functions; /* These are the frames of the calls that share threads. */
	struct map verdicts; /* By stack, it has one more than whether such a function is on it. */
};

void slow_calls_free(struct slow_calls *calls)
{
	if (!calls)
		return;
	for (uint32_t i = 0; i < calls->tasks.count; i++) {
		struct task_calls *task = table_at(&calls->tasks, i);

		vector_free(&task->wanted);
		vector_free(&task->unwanted);
	}
	table_deinit(&calls->tasks);
	map_deinit(&calls->shared_functions);
	map_deinit(&calls->verdicts);
	selection_deinit(&calls->selection);
	free(calls);
}

static const struct thread *thread_of(const struct slow_calls *calls, const struct entry *entry)
{
	return context_at(calls->selection.history, entry->site.context)->comm->thread;
}

static bool is_slow(const struct slow_calls *calls, const struct span *call)
{
	return call_length(call, calls->selection.history->sealed_until) > calls->threshold;
}

static struct error *add_times(struct slow_calls *calls, const void *task, struct time_range times,
			       bool is_wanted)
{
	uint32_t number;

	TRY(table_intern(&calls->tasks, &task, &number));

	struct task_calls *known = table_at(&calls->tasks, number);

	return vector_push(is_wanted ? &known->wanted : &known->unwanted, times);
}

static struct error *add_call(void *context, const struct entry *entry)
{
	struct slow_calls *calls = context;
	const struct span *call = entry->span;
	const struct thread *thread = thread_of(calls, entry);
	bool is_wanted = is_slow(calls, call) != calls->wants_others;

	if (call->is_nested)
		return NULL;
	/* A fast call within a slow one is a part of that, and never the other way round. */
	if (!call->shares_threads)
		return is_wanted || calls->wants_others
			       ? add_times(calls, thread, entry->times, is_wanted)
			       : NULL;
	if (!is_slow(calls, call))
		return add_times(calls, thread, entry->times, is_wanted);
	if (!is_wanted)
		return NULL;
	TRY(map_set(&calls->shared_functions,
		    stack_frame(&calls->selection.history->stacks, call->site.stack), true));
	return add_times(calls, thread->process, entry->times, true);
}

static void join_ranges(range_vector *ranges)
{
	size_t kept = 0;

	vector_sort(ranges, compare_range_starts);
	vector_for_each(range, ranges) {
		if (kept && range->from <= ranges->items[kept - 1].to)
			ranges->items[kept - 1].to = MAX(ranges->items[kept - 1].to, range->to);
		else
			ranges->items[kept++] = *range;
	}
	ranges->count = kept;
}

struct error *slow_calls_new(struct history *history, struct time_range range,
			     const struct filter *filter, struct slow_calls **result)
{
	struct slow_calls *calls = malloc(sizeof(*calls));

	TRY_ALLOC(*result = calls);
	*calls = (struct slow_calls){ .threshold = filter->slower_than,
				      .wants_others = filter->is_of_other_calls,
				      .tasks = TABLE_OF(struct task_calls, const void *) };
	TRY(selection_init(&calls->selection, history, range, SELECT_CALLS));
	TRY(selection_visit_all_spans(&calls->selection, add_call, calls));
	for (uint32_t i = 0; i < calls->tasks.count; i++) {
		struct task_calls *task = table_at(&calls->tasks, i);

		join_ranges(&task->wanted);
		join_ranges(&task->unwanted);
	}
	return NULL;
}

static const struct task_calls *calls_of(const struct slow_calls *calls, const void *task)
{
	static const struct task_calls none;
	uint32_t number = table_find(&calls->tasks, &task);

	return number == TABLE_ABSENT ? &none : table_at(&calls->tasks, number);
}

static struct error *find_shared_function(struct slow_calls *calls, uint32_t stack, bool *is_there,
					  bool *lacks_names)
{
	const struct stacks *stacks = &calls->selection.history->stacks;
	const struct function *function;

	*is_there = false;
	map_for_each(slot, &calls->shared_functions) {
		struct frame *entry = frame_at(stacks, slot->key);

		TRY(frame_function(entry, &function));
		*lacks_names |= function && function->kind == FUNCTION_PENDING;
		for (uint32_t at = stack; function && at && !*is_there;
		     at = stack_caller(stacks, at)) {
			const struct frame_key *frame = stack_leaf(stacks, at);

			*is_there = frame_binary(frame) == entry->key.binary &&
				    frame_code_offset(frame) - function->start < function->size;
		}
	}
	return NULL;
}

static struct error *has_shared_function(struct slow_calls *calls, uint32_t stack, bool *has_one,
					 bool *lacks_names)
{
	uint64_t verdict = map_get(&calls->verdicts, stack);

	*has_one = verdict > 1;
	if (verdict)
		return NULL;
	TRY(find_shared_function(calls, stack, has_one, lacks_names));
	return map_set(&calls->verdicts, stack, *has_one + 1);
}

struct part_visit {
	const struct entry *whole;
	entry_visitor *visit;
	void *context;
	bool has_visited;
};

static struct error *visit_part(struct part_visit *parts, struct time_range times)
{
	struct entry part = *parts->whole;

	parts->has_visited = true;
	if (time_range_length(part.times)) {
		part.times = times;
		part.period = span_weight(part.span, times);
	}
	return parts->visit(parts->context, &part);
}

static struct error *visit_parts(struct part_visit *parts, const range_vector *wanted,
				 const range_vector *unwanted)
{
	struct time_range whole = parts->whole->times, times;

	whole.to = MAX(whole.to, whole.from + 1);
	for (size_t at = PARTITION_POINT(i, wanted->count, wanted->items[i].to <= whole.from);
	     at < wanted->count && wanted->items[at].from < whole.to; at++) {
		struct time_range rest = time_range_overlap(whole, wanted->items[at]);

		while (take_part_outside(&rest, unwanted, &times))
			TRY(visit_part(parts, times));
	}
	return NULL;
}

struct error *slow_calls_visit(struct slow_calls *calls, const struct entry *entry,
			       entry_visitor *visit, void *context, bool *lacks_names)
{
	static const range_vector nothing;
	const struct thread *thread = thread_of(calls, entry);
	const struct task_calls *own = calls_of(calls, thread);
	struct part_visit parts = { .whole = entry, .visit = visit, .context = context };
	bool is_candidate;

	if (entry->span && entry->span->kind == SPAN_CALL)
		return is_slow(calls, entry->span) != calls->wants_others ? visit(context, entry)
									  : NULL;
	TRY(visit_parts(&parts, &own->wanted, calls->wants_others ? &own->unwanted : &nothing));
	if (parts.has_visited || !calls->shared_functions.count)
		return NULL;
	TRY(has_shared_function(calls, native_stack_of(entry->site), &is_candidate, lacks_names));
	if (!is_candidate)
		return NULL;
	return visit_parts(&parts, &calls_of(calls, thread->process)->wanted, &own->unwanted);
}
