#include "query/scan.h"

#include "query/blame/blame.h"
#include "query/idleness.h"
#include "query/thread_pools.h"
#include "query/trace.h"

#define MAX_GROUPS (1u << (32 - CONTEXT_GROUP_SHIFT))

struct error *scan_intern(struct scan *scan, const char *text, struct string **string)
{
	TRY(vector_reserve(&scan->held, scan->held.count + 1));
	TRY(string_intern(&scan->query.sessions[0]->workspace->strings, text, string));
	return vector_push(&scan->held, *string);
}

static struct error *add_source(struct scan *scan, struct session *session)
{
	const struct event *event = scan->query.event.event;
	struct scan_source source = { session, event_position_in(session, scan->query.event),
				      event_has_waits(event) ? cpu_event_of(session) : UINT32_MAX,
				      .is_of_wall_time = event == &wall_event,
				      .shows_running = event == &wall_event ||
						       query_is_of_causes(&scan->query) };

	return source.event == UINT32_MAX ? NULL : vector_push(&scan->sources, source);
}

/* It grows by half at least, since a live scan meets a few more frames at each move. */
static struct error *extend(void *array, uint32_t *count, uint32_t needed, size_t item_size)
{
	uint32_t new_count = MAX(needed, *count + *count / 2);
	void *old, *new;

	if (needed <= *count)
		return NULL;
	/* The pages of a fresh block take no memory until they are touched. */
	TRY_ALLOC(new = calloc(new_count, item_size));
	memcpy(&old, array, sizeof(old));
	if (*count)
		memcpy(new, old, *count * item_size);
	memcpy(array, &new, sizeof(new));
	free(old);
	*count = new_count;
	return NULL;
}

static struct error *move_source(struct scan *scan, struct scan_source *source)
{
	const struct query *query = &scan->query;
	struct history *history = &source->session->history;
	bool has_waits = event_has_waits(query->event.event);

	source->volume = (struct volume){};
	free(TAKE(source->text_of_stack));
	map_deinit(&source->own_code.stacks);
	map_deinit(&source->idle_waits);
	TRY(selection_init(&source->selection, history, query->range,
			   selection_flag_of(query->event.event) |
				   (query->is_continued ? SELECT_CONTINUED : 0)));
	scan_find_time_per_cycle(scan, source);
	if (filter_before_blame(query->filter)->slower_than && session_is_summed(source->session))
		return error_new("so long a time is loaded as sums, without its single calls; "
				 "choose a shorter one");
	if (query->filter->slower_than)
		TRY(slow_calls_new(history, query->range, query->filter, &source->slow_calls));
	/* Whatever a thread waits for inside a call, it is not idle. */
	if (query_is_of_causes(query))
		TRY(blame_source(scan, source));
	else if (has_waits && query->filter->hides_idle && !source->slow_calls)
		TRY(find_idle_waits(scan, source));
	/* Causes have contexts and frames of their own. */
	TRY(extend(&source->group_of_context, &source->context_end, history->contexts.end,
		   sizeof(uint32_t)));
	return extend(&source->leaf_of_frame, &source->frame_end, history->stacks.frames.end,
		      sizeof(struct leaf));
}

uint64_t scan_size(const struct scan *scan)
{
	uint64_t size = 0;

	vector_for_each(source, &scan->sources)
		vector_for_each(slice, &source->selection.slices)
			size += (*slice)->samples.count;
	return size;
}

void scan_unpin(struct scan *scan)
{
	vector_for_each(source, &scan->sources) {
		selection_deinit(&source->selection);
		slow_calls_free(TAKE(source->slow_calls));
	}
	scan->is_pinned = false;
}

struct error *scan_move(struct scan *scan, struct time_range range)
{
	scan_unpin(scan);
	scan->query.range = time_range_overlap(
		range, sessions_range(scan->query.sessions, scan->query.session_count));
	vector_for_each(source, &scan->sources)
		TRY(move_source(scan, source));
	scan->is_pinned = true;
	return NULL;
}

struct error *scan_init(struct scan *scan, const struct query *query)
{
	uint32_t label;

	*scan = (struct scan){ .query = *query,
			       .groups = TABLE_OF(struct group, struct group),
			       .labels = TABLE_OF(struct label_key, struct label_key) };
	scan->is_plain = !query->text && !(query->keys & KEY_BIT(SORT_CPU)) &&
			 !event_has_spans(query->event.event) && !query->filter->has_cpus &&
			 !query->filter->slower_than && !filter_changes_stacks(query->filter);
	scan->tells_files_apart = !query->by_name;
	scan->query.by_name |= query->session_count > 1;
	TRY(table_intern(&scan->labels, &(struct label_key){}, &label));
	TRY(scan_intern(scan, "[unknown]", &scan->unknown));
	for (size_t i = 0; i < query->session_count; i++)
		TRY(add_source(scan, query->sessions[i]));
	return scan_move(scan, query->range);
}

static void source_deinit(const struct scan *scan, struct scan_source *source)
{
	struct history *history = &source->session->history;

	for (uint32_t id = 0; id < source->context_end; id++)
		if (source->group_of_context[id])
			context_release(history, id);
	for (uint32_t id = 0; scan->sites.count && id < source->frame_end; id++)
		if (source->leaf_of_frame[id].site)
			frame_release(&history->stacks, id);
	free(source->group_of_context);
	free(source->leaf_of_frame);
	free(source->text_of_stack);
	map_deinit(&source->idle_waits);
	map_deinit(&source->own_code.stacks);
	if (source->traces)
		trace_decoder_free(source->traces);
}

void scan_deinit(struct scan *scan)
{
	scan_unpin(scan);
	vector_for_each(source, &scan->sources)
		source_deinit(scan, source);
	vector_for_each(string, &scan->held)
		string_release(*string);
	vector_free(&scan->held);
	vector_free(&scan->sources);
	vector_free(&scan->sites);
	table_deinit(&scan->groups);
	table_deinit(&scan->labels);
	script_names_deinit(&scan->script_names);
}

struct error *scan_prefetch(const struct query *query)
{
	const struct function *function;

	/* Symbols that a worker has loaded must be taken first, or each frame is looked up twice.
	 */
	workers_collect(query->sessions[0]->workspace->workers);
	for (size_t i = 0; query_needs_symbols(query) && i < query->session_count; i++) {
		struct stacks *stacks = &query->sessions[i]->history.stacks;

		pool_for_each(id, &stacks->frames)
			TRY(frame_function(frame_at(stacks, id), &function));
	}
	return workspace_settle(query->sessions[0]->workspace);
}

bool name_is_wanted(const text_vector *names, const char *name)
{
	vector_for_each(wanted, names)
		if (!strcmp(*wanted, name) || glob_matches(*wanted, name))
			return true;
	return !names->count;
}

static struct error *read_group(struct scan *scan, struct scan_source *source,
				const struct context_key *context, struct group *group)
{
	struct session *session = source->session;
	struct key_source from = { context, &session->recording, &session->workspace->strings,
				   &source->traces, thread_pool_of(&scan->query, context->comm) };

	*group = (struct group){};
	for (enum sort_key key = 0; key < ALL_SORT_KEYS; key++) {
		if (!(scan->query.keys & KEY_BIT(key)) || !sort_key_info(key)->read)
			continue;
		TRY(vector_reserve(&scan->held, scan->held.count + 1));
		TRY(sort_key_info(key)->read(&from, &group->values[key]));
		if (sort_key_is_text(key))
			scan->held.items[scan->held.count++] = group->values[key].text;
	}
	return NULL;
}

static struct error *intern_group(struct scan *scan, const struct group *group, uint32_t *number)
{
	if (scan->groups.count == MAX_GROUPS)
		return error_new("more than %u rows, which is the limit; use fewer sort keys",
				 MAX_GROUPS);
	return table_intern(&scan->groups, group, number);
}

struct error *scan_learn_context(struct scan *scan, struct scan_source *source, uint32_t id)
{
	const struct context_key *context = context_at(&source->session->history, id);
	const struct filter *filter = scan->query.filter;
	const struct comm *comm = context->comm;
	uint32_t keys = scan->query.keys, *entry = &source->group_of_context[id], number;
	bool is_idle =
		!comm->thread->tid &&
		event_samples_idling(&source->session->recording.events.items[context->event]);

	context_hold(&source->session->history, id);
	assert(id < source->context_end && !*entry);
	*entry = CONTEXT_KNOWN |
		 (context->event != source->event && context->event != source->cpu_event
			  ? CONTEXT_OTHER_EVENT
			  : 0) |
		 (event_has_waits(scan->query.event.event) ? CONTEXT_HAS_STATE : 0) |
		 (task_is_out(filter, comm) ? CONTEXT_OUT : 0) | (is_idle ? CONTEXT_IDLE : 0);
	if (filter->only_stalls &&
	    !wait_is_stall(context_wait(&source->session->recording, context)))
		*entry |= CONTEXT_OUT;
	if (!name_is_wanted(&filter->comms, comm->name->text))
		*entry |= filter->relative ? CONTEXT_OUT : CONTEXT_HIDDEN;
	if (*entry & (CONTEXT_OTHER_EVENT | CONTEXT_OUT))
		return NULL;

	struct group group;

	TRY(read_group(scan, source, context, &group));
	TRY(intern_group(scan, &group, &number));
	*entry |= number << CONTEXT_GROUP_SHIFT;
	if (scan->query.text &&
	    keys_contain(&group, NULL, keys & ~FRAME_KEYS & ~KEY_BIT(SORT_CPU), scan->query.text))
		*entry |= CONTEXT_HAS_TEXT;
	return NULL;
}

static uint32_t fold_kernel(const struct stacks *stacks, uint32_t whole)
{
	for (uint32_t stack = whole; stack; stack = stack_caller(stacks, stack)) {
		const struct frame_key *frame = stack_leaf(stacks, stack);

		if (!frame_is_kernel(frame))
			return frame->kind == FRAME_BROKEN ? whole : stack;
	}
	return whole;
}

struct error *scan_stack_of(struct scan *scan, struct scan_source *source, struct span_site site,
			    uint32_t *stack)
{
	const struct stacks *stacks = &source->session->history.stacks;
	const struct filter *filter = scan->query.filter;

	*stack = filter->is_native ? native_stack_of(site) : site.stack;
	if (filter->folds_kernel)
		*stack = fold_kernel(stacks, *stack);
	if (filter->folds_libraries)
		TRY(fold_libraries(&source->own_code, stacks, stack));
	scan->is_pending |= source->own_code.is_pending;
	return NULL;
}

static struct error *scan_part(void *context, const struct entry *entry)
{
	const struct scan_pass *pass = context;

	return scan_into(pass->scan, false, pass->source, entry, pass->volume, pass->visit,
			 pass->context);
}

struct error *scan_ignore(UNUSED void *context, UNUSED const struct scanned *scanned)
{
	return NULL;
}

struct error *scan_entry(struct scan *scan, struct scan_source *source, const struct entry *entry,
			 struct volume *volume, scan_visitor *visit, void *context)
{
	struct scan_pass pass = {
		.scan = scan, .source = source, .volume = volume, .visit = visit, .context = context
	};
	struct scan_pass whole = pass;
	struct volume of_parts = {};

	if (!source->slow_calls)
		return scan_part(&pass, entry);
	/* The volume is of all that there was, inside the calls or not. */
	whole.visit = scan_ignore;
	pass.volume = &of_parts;
	TRY(scan_part(&whole, entry));
	return slow_calls_visit(source->slow_calls, entry, scan_part, &pass, &scan->is_pending);
}

static struct error *scan_any_entry(void *context, const struct entry *entry)
{
	const struct scan_pass *pass = context;

	return scan_entry(pass->scan, pass->source, entry, pass->volume, pass->visit,
			  pass->context);
}

struct error *scan_any_step(struct scan *scan, struct scan_source *source, size_t step,
			    struct volume *sum, scan_visitor *visit, void *context)
{
	struct scan_pass pass = {
		.scan = scan, .source = source, .volume = sum, .visit = visit, .context = context
	};

	return selection_visit(&source->selection, step, scan_any_entry, &pass);
}

struct error *scan_samples(struct scan *scan, scan_visitor *visit, void *context)
{
	vector_for_each(source, &scan->sources)
		for (size_t step = 0; step < selection_steps(&source->selection); step++)
			TRY(scan_step(scan, source, step, &source->volume, visit, context));
	return NULL;
}

struct error *scan_split_by_cpu(struct scan *scan, uint32_t cpu, uint32_t *number)
{
	struct group group = *scan_group(scan, *number);

	group.values[SORT_CPU].number = cpu == UNKNOWN_CPU ? -1 : (int64_t)cpu;
	return intern_group(scan, &group, number);
}
