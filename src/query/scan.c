#include "query/scan.h"

#include "base/text.h"
#include "query/blame/blame.h"
#include "query/blame/causes.h"
#include "query/idleness.h"
#include "query/trace.h"
#include "symbols/dwarf/lines.h"

#define INLINED_MARK " (inlined)"
#define MAX_GROUPS (1u << (32 - CONTEXT_GROUP_SHIFT))

static struct error *intern(struct scan *scan, const char *text, struct string **string)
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
			   (has_waits ? SELECT_WAITS : 0) |
				   (query->is_continued ? SELECT_CONTINUED : 0)));
	scan_find_time_per_cycle(scan, source);
	if (query_is_of_causes(query))
		TRY(blame_source(scan, source));
	else if (has_waits && query->filter->hides_idle)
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
	vector_for_each(source, &scan->sources)
		selection_deinit(&source->selection);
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
			 !event_has_waits(query->event.event) && !query->filter->has_cpus &&
			 !filter_changes_stacks(query->filter);
	scan->tells_files_apart = !query->by_name;
	scan->query.by_name |= query->session_count > 1;
	TRY(table_intern(&scan->labels, &(struct label_key){}, &label));
	TRY(intern(scan, "[unknown]", &scan->unknown));
	for (size_t i = 0; i < query->session_count; i++)
		TRY(add_source(scan, query->sessions[i]));
	return scan_move(scan, query->range);
}

static void source_deinit(struct scan_source *source)
{
	struct history *history = &source->session->history;

	for (uint32_t id = 0; id < source->context_end; id++)
		if (source->group_of_context[id])
			context_release(history, id);
	for (uint32_t id = 0; id < source->frame_end; id++)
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
		source_deinit(source);
	vector_for_each(string, &scan->held)
		string_release(*string);
	vector_free(&scan->held);
	vector_free(&scan->sources);
	vector_free(&scan->sites);
	table_deinit(&scan->groups);
	table_deinit(&scan->labels);
	script_names_deinit(&scan->script_names);
}

static bool needs_symbols(const struct query *query)
{
	return query->keys & KEY_BIT(SORT_SYM) || query->filter->symbols.count ||
	       query->filter->hide_unresolved || query->filter->folds_libraries ||
	       query->filter->blame;
}

struct error *scan_prefetch(const struct query *query)
{
	const struct function *function;

	for (size_t i = 0; needs_symbols(query) && i < query->session_count; i++) {
		struct stacks *stacks = &query->sessions[i]->history.stacks;

		pool_for_each(id, &stacks->frames)
			TRY(frame_function(frame_at(stacks, id), &function));
	}
	return workspace_settle(query->sessions[0]->workspace);
}

static bool is_wanted(const text_vector *names, const char *name)
{
	vector_for_each(wanted, names)
		if (!strcmp(*wanted, name) || glob_matches(*wanted, name))
			return true;
	return !names->count;
}

static bool begins_with_name(const char *symbol, const char *name)
{
	if (!starts_with(symbol, name))
		return false;

	const char *rest = symbol + strlen(name);

	return strchr("(", *rest) || (*rest == '@' && strcmp(rest, "@plt") != 0) ||
	       !strcmp(rest, INLINED_MARK) || !strcmp(rest, "]") ||
	       starts_with(rest, FOLDED_MARK) || starts_with(rest, " or ");
}

/*
 * A C++ function may be asked for without its parameters, as perf shows it; and an inlined one
 * without its mark.
 */
bool symbol_matches(const char *name, const char *symbol)
{
	const char *folded = strstr(symbol, FOLDED_MARK);

	return begins_with_name(symbol, name) || glob_matches(name, symbol) ||
	       (folded && begins_with_name(folded + strlen(FOLDED_MARK), name));
}

static bool is_wanted_symbol(const text_vector *names, const char *symbol)
{
	vector_for_each(name, names)
		if (symbol_matches(*name, symbol))
			return true;
	return !names->count;
}

static struct error *read_group(struct scan *scan, struct scan_source *source,
				const struct context_key *context, struct group *group)
{
	struct session *session = source->session;
	struct key_source from = { context, &session->recording, &session->workspace->strings,
				   &source->traces };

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
	if (!is_wanted(&filter->comms, comm->name->text))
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

/* A script's file goes by any ending of its path, as the one that is shown can grow. */
static bool is_in_object(const struct site *site, const char *name)
{
	if (!frame_is_script(site->frame))
		return !strcmp(name, site->dso->text);

	const struct string *path = site->frame->script->path;
	size_t length = strlen(name);

	return ends_with(path->text, name) &&
	       (length == path->length || path->text[path->length - length - 1] == '/');
}

static bool is_wanted_object(const text_vector *names, const struct site *site)
{
	return is_wanted(names, site->dso->text) ||
	       (frame_is_script(site->frame) && is_wanted(names, base_name(site->dso->text)));
}

static enum verdict judge_site(const struct filter *filter, const struct site *site)
{
	if (frame_is_kernel(site->frame) ? filter->hide_kernel : filter->hide_user)
		return VERDICT_OUT;
	vector_for_each(zoom, &filter->zooms)
		if (zoom->key == SORT_DSO && !is_in_object(site, zoom->name))
			return VERDICT_OUT;
	if ((filter->hide_unresolved &&
	     (!site->function || site->function->kind != FUNCTION_NAMED)) ||
	    !is_wanted_object(&filter->dsos, site) ||
	    !is_wanted_symbol(&filter->symbols, string_text(site->symbol)))
		return filter->relative ? VERDICT_OUT : VERDICT_HIDDEN;
	return site->frame->kind == FRAME_BROKEN ? VERDICT_HIDDEN : VERDICT_SHOWN;
}

static struct error *add_site(struct scan *scan, struct site site, const struct source_place *place,
			      bool is_pending)
{
	uint32_t keys = scan->query.keys;
	struct label_key label = {
		.dso = keys & KEY_BIT(SORT_DSO) ? site.dso : NULL,
		.symbol = keys & KEY_BIT(SORT_SYM) ? site.symbol : NULL,
	};

	if (label.dso && label.symbol && site.function && !site.is_inlined && !scan->query.by_name)
		label.ordinal = site.function->ordinal;
	/* With no key that names it, a cut must still not share a row with real code. */
	if (site.frame->kind == FRAME_BROKEN)
		label.symbol = site.symbol;
	if (keys & KEY_BIT(SORT_SRCLINE))
		TRY(intern(scan,
			   place->path ? path_format("%s:%u",
						     frame_is_script(site.frame)
							     ? site.dso->text
							     : base_name(place->path->text),
						     place->line)
						 .text
			   : is_pending ? "[loading lines]"
					: "??:0",
			   &label.srcline));
	site.path = place->path;
	site.line = place->line;
	site.verdict = judge_site(scan->query.filter, &site);
	site.has_text =
		scan->query.text && keys_contain(NULL, &label, keys & FRAME_KEYS, scan->query.text);
	if (scan->labels.count == 1u << LABEL_BITS)
		return error_new("more than %u names, which is the limit", 1u << LABEL_BITS);
	TRY(table_intern(&scan->labels, &label, &site.label));
	return vector_push(&scan->sites, site);
}

static struct error *name_site(struct scan *scan, struct frame *frame, struct site *site)
{
	if (frame->key.kind == FRAME_BROKEN)
		return intern(scan, BROKEN_STACK_NAME, &site->symbol);
	if (frame->key.kind == FRAME_NOTE)
		return intern(scan, note_name(&frame->key).text, &site->symbol);
	if (!needs_symbols(&scan->query))
		return NULL;
	TRY(frame_function(frame, &site->function));
	site->symbol = site->function ? site->function->name : scan->unknown;
	scan->is_pending |= site->function && site->function->kind == FUNCTION_PENDING;
	return NULL;
}

struct error *scan_add_call_site(struct scan *scan, const char *name, uint32_t *number)
{
	static const struct frame_key no_code = { .version = NOTE_SYSTEM_CALL,
						  .cpumode = PERF_RECORD_MISC_KERNEL,
						  .kind = FRAME_NOTE };
	struct site site = { .frame = &no_code, .outer = NO_SITE };

	TRY(intern(scan, NO_VALUE, &site.dso));
	TRY(intern(scan, format_label("[%s]", name).text, &site.symbol));
	TRY(add_site(scan, site, &(struct source_place){}, false));
	*number = scan->sites.count - 1;
	vector_last(&scan->sites)->verdict = VERDICT_HIDDEN;
	return NULL;
}

static struct error *name_script_file(struct scan *scan, struct site *site)
{
	bool is_first = !scan->script_names.paths.count;
	const char *name;

	if (!scan->tells_files_apart)
		return NULL;
	for (size_t i = 0; is_first && i < scan->sources.count; i++)
		TRY(script_names_add_all(&scan->script_names,
					 &scan->sources.items[i].session->machine));
	TRY(script_name_of(&scan->script_names, site->frame->script->path, &name));
	return strchr(name, '/') ? intern(scan, name, &site->dso) : NULL;
}

struct error *scan_learn_frame(struct scan *scan, struct scan_source *source, uint32_t id)
{
	struct frame *frame = frame_at(&source->session->history.stacks, id);
	struct binary *binary = frame_binary(&frame->key);
	struct site site = { .frame = &frame->key,
			     .dso = binary ? binary->name : scan->unknown,
			     .outer = NO_SITE };
	struct source_places found;

	assert(id < source->frame_end && frame->link.references);
	found.count = 0;
	found.pending = false;
	TRY(name_site(scan, frame, &site));
	if (frame->key.kind == FRAME_NOTE)
		TRY(intern(scan, NO_VALUE, &site.dso));
	if (frame_is_script(&frame->key)) {
		TRY(name_script_file(scan, &site));
		found.places[found.count++] =
			(struct source_place){ frame->key.script->path, .line = frame->key.offset };
	} else if (binary && (scan->query.inlines || scan->query.keys & KEY_BIT(SORT_SRCLINE))) {
		TRY(binary_places_at(binary, frame_code_offset(&frame->key), &found));
		scan->is_pending |= found.pending;
	}

	size_t level = scan->query.inlines && found.count ? found.count - 1 : 0;

	TRY(add_site(scan, site, found.count ? &found.places[level] : &(struct source_place){},
		     found.pending));
	while (level--) {
		site.outer = scan->sites.count - 1;
		site.is_inlined = true;
		TRY(intern(scan,
			   path_format("%.2000s" INLINED_MARK,
				       string_text(found.places[level].inlined))
				   .text,
			   &site.symbol));
		TRY(add_site(scan, site, &found.places[level], false));
	}
	site = *vector_last(&scan->sites);
	frame->link.references++;
	source->leaf_of_frame[id] = (struct leaf){ .site = scan->sites.count,
						   .label = site.label,
						   .verdict = site.verdict,
						   .has_text = site.has_text,
						   .is_kernel = frame_is_kernel(site.frame) };
	return NULL;
}

/* Remembers the answer for each stack on the way, so that a caller is looked at once. */
struct error *scan_stack_has_text(struct scan *scan, struct scan_source *source, uint32_t stack,
				  bool *has_text)
{
	enum { UNKNOWN, LACKS_TEXT, HAS_TEXT };
	const struct stacks *stacks = &source->session->history.stacks;
	uint32_t at, site;

	TRY_ALLOC(source->text_of_stack = source->text_of_stack ?: calloc(stacks->nodes.end, 1));

	uint8_t *known = source->text_of_stack;

	for (at = stack; at && known[at] == UNKNOWN;) {
		TRY(scan_site(scan, source, stack_frame(stacks, at), &site));
		while (site != NO_SITE && !scan->sites.items[site].has_text)
			site = scan->sites.items[site].outer;
		if (site != NO_SITE)
			known[at] = HAS_TEXT;
		else
			at = stack_caller(stacks, at);
	}
	*has_text = known[at] == HAS_TEXT;
	for (; stack != at; stack = stack_caller(stacks, stack))
		known[stack] = *has_text ? HAS_TEXT : LACKS_TEXT;
	return NULL;
}
