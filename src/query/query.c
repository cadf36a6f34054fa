#include "query/query.h"

#include "query/thread_pools.h"

void filter_deinit(struct filter *filter)
{
	while (filter->zooms.count)
		filter_zoom_out(filter);
	vector_free(&filter->zooms);
	vector_free(&filter->pids);
	vector_free(&filter->tids);
	text_vector_free(&filter->thread_pools);
	text_vector_free(&filter->comms);
	text_vector_free(&filter->dsos);
	text_vector_free(&filter->symbols);
	if (!filter->blame)
		return;
	filter_deinit(&filter->blame->waiters);
	free(filter->blame->name);
	free(TAKE(filter->blame));
}

struct error *filter_set_blame(struct filter *filter, const struct blamed_waits *blame)
{
	assert(!filter->blame && !blame->waiters.blame);
	TRY_ALLOC(filter->blame = malloc(sizeof(*filter->blame)));
	*filter->blame = (struct blamed_waits){ .keys = blame->keys,
						.identity = blame->identity,
						.includes_callees = blame->includes_callees };
	TRY_ALLOC(filter->blame->name = strdup(blame->name));
	return filter_copy(&filter->blame->waiters, &blame->waiters);
}

struct error *filter_copy(struct filter *to, const struct filter *from)
{
	*to = (struct filter){ .has_cpus = from->has_cpus,
			       .cpus = from->cpus,
			       .slower_than = from->slower_than,
			       .is_of_other_calls = from->is_of_other_calls,
			       .hide_kernel = from->hide_kernel,
			       .hide_user = from->hide_user,
			       .hides_idle = from->hides_idle,
			       .only_stalls = from->only_stalls,
			       .folds_kernel = from->folds_kernel,
			       .folds_libraries = from->folds_libraries,
			       .is_native = from->is_native,
			       .hide_unresolved = from->hide_unresolved,
			       .relative = from->relative };
	if (from->blame)
		TRY(filter_set_blame(to, from->blame));
	vector_for_each(zoom, &from->zooms)
		TRY(filter_zoom_in(to, zoom->key, zoom->id, zoom->name));
	vector_for_each(pid, &from->pids)
		TRY(vector_push(&to->pids, *pid));
	vector_for_each(tid, &from->tids)
		TRY(vector_push(&to->tids, *tid));
	TRY(text_vector_copy(&to->thread_pools, &from->thread_pools));
	TRY(text_vector_copy(&to->comms, &from->comms));
	TRY(text_vector_copy(&to->dsos, &from->dsos));
	return text_vector_copy(&to->symbols, &from->symbols);
}

static bool numbers_match(const i32_vector *a, const i32_vector *b)
{
	return a->count == b->count &&
	       (!a->count || !memcmp(a->items, b->items, a->count * sizeof(*a->items)));
}

static bool texts_match(const text_vector *a, const text_vector *b)
{
	if (a->count != b->count)
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (strcmp(a->items[i], b->items[i]) != 0)
			return false;
	return true;
}

static bool zooms_match(const struct filter *a, const struct filter *b)
{
	if (a->zooms.count != b->zooms.count)
		return false;
	for (size_t i = 0; i < a->zooms.count; i++) {
		const struct zoom *one = &a->zooms.items[i], *other = &b->zooms.items[i];

		if (one->key != other->key || one->id != other->id ||
		    strcmp(one->name, other->name) != 0)
			return false;
	}
	return true;
}

static bool blames_match(const struct blamed_waits *a, const struct blamed_waits *b)
{
	if (!a || !b)
		return a == b;
	return filters_match(&a->waiters, &b->waiters) && !strcmp(a->name, b->name) &&
	       a->keys == b->keys && a->identity == b->identity &&
	       a->includes_callees == b->includes_callees;
}

bool filters_match(const struct filter *a, const struct filter *b)
{
	return blames_match(a->blame, b->blame) && a->folds_libraries == b->folds_libraries &&
	       a->slower_than == b->slower_than && a->is_of_other_calls == b->is_of_other_calls &&
	       zooms_match(a, b) && numbers_match(&a->pids, &b->pids) &&
	       numbers_match(&a->tids, &b->tids) && a->has_cpus == b->has_cpus &&
	       !memcmp(&a->cpus, &b->cpus, sizeof(a->cpus)) && a->hide_kernel == b->hide_kernel &&
	       a->hide_user == b->hide_user && a->is_native == b->is_native &&
	       a->folds_kernel == b->folds_kernel && a->hides_idle == b->hides_idle &&
	       a->only_stalls == b->only_stalls && texts_match(&a->comms, &b->comms) &&
	       texts_match(&a->dsos, &b->dsos) && texts_match(&a->symbols, &b->symbols) &&
	       texts_match(&a->thread_pools, &b->thread_pools) &&
	       a->hide_unresolved == b->hide_unresolved && a->relative == b->relative;
}

struct error *filter_zoom_in(struct filter *filter, enum sort_key key, int32_t id, const char *name)
{
	struct zoom zoom = { key, id, NULL };

	TRY(vector_reserve(&filter->zooms, filter->zooms.count + 1));
	TRY_ALLOC(zoom.name = strdup(name));
	return vector_push(&filter->zooms, zoom);
}

bool filter_looks_at_frames(const struct filter *filter)
{
	vector_for_each(zoom, &filter->zooms)
		if (KEY_BIT(zoom->key) & FRAME_KEYS)
			return true;
	return filter->hide_kernel || filter->hide_user || filter->hide_unresolved ||
	       filter->dsos.count || filter->symbols.count;
}

void filter_zoom_out(struct filter *filter)
{
	free(filter->zooms.items[--filter->zooms.count].name);
}

static uint32_t count_namesakes(const struct session *session, size_t position)
{
	const struct event *events = session->recording.events.items;
	uint32_t count = 0;

	for (size_t i = 0; i < position; i++)
		count += !strcmp(events[i].name, events[position].name);
	return count;
}

const struct event wall_event = { .unit = UNIT_WALL_NANOSECONDS,
				  .name = "wall",
				  .attr.sample_type = PERF_SAMPLE_CALLCHAIN };

uint32_t cpu_event_of(const struct session *session)
{
	vector_for_each(event, &session->recording.events)
		if (event->attr.sample_period && (event->unit == UNIT_CPU_NANOSECONDS ||
						  (event->unit == UNIT_CYCLES && event->attr.freq)))
			return event->counts_as;
	return UINT32_MAX;
}

uint32_t event_position_in(const struct session *session, struct event_choice choice)
{
	static const struct event waits = { .name = WAIT_EVENT };

	if (choice.event == &wall_event)
		choice.event = &waits;
	for (uint32_t i = 0; choice.event && i < session->recording.events.count; i++)
		if (!strcmp(session->recording.events.items[i].name, choice.event->name) &&
		    !choice.namesakes_before--)
			return i;
	return UINT32_MAX;
}

struct error *events_of_sessions(struct session *const *sessions, size_t count,
				 event_choices *events)
{
	for (size_t i = 0; i < count; i++) {
		for (size_t position = 0; position < sessions[i]->recording.events.count;
		     position++) {
			struct event_choice choice = {
				&sessions[i]->recording.events.items[position],
				count_namesakes(sessions[i], position)
			};
			bool is_known = false;

			for (size_t earlier = 0; earlier < i; earlier++)
				is_known |=
					event_position_in(sessions[earlier], choice) != UINT32_MAX;
			if (!is_known)
				TRY(vector_push(events, choice));
		}
	}
	return NULL;
}

bool event_has_samples(struct session *const *sessions, size_t count, struct event_choice choice)
{
	for (size_t i = 0; i < count; i++) {
		const struct history *history = &sessions[i]->history;
		uint32_t position = event_position_in(sessions[i], choice);

		pool_for_each(id, &history->contexts)
			if (position != NO_EVENT && context_at(history, id)->event == position)
				return true;
	}
	return false;
}

static bool stems_from(const struct comm *comm, int32_t pid)
{
	while (comm && comm->thread->process->pid != pid)
		comm = comm->thread->process->parent;
	return comm;
}

bool process_is_out(const struct filter *filter, const struct comm *comm)
{
	int32_t pid = comm->thread->process->pid;

	vector_for_each(zoom, &filter->zooms)
		if ((zoom->key == SORT_PID && zoom->id != pid) ||
		    (zoom->key == SORT_PPID && !stems_from(comm, zoom->id)))
			return true;
	return filter->pids.count && !i32_vector_contains(&filter->pids, pid);
}

bool task_is_out(const struct filter *filter, const struct comm *comm)
{
	int32_t tid = comm->thread->tid;

	vector_for_each(zoom, &filter->zooms)
		if ((zoom->key == SORT_TID && zoom->id != tid) ||
		    (zoom->key == SORT_COMM && !comm_goes_by(comm, zoom->name)))
			return true;
	return process_is_out(filter, comm) ||
	       (filter->tids.count && !i32_vector_contains(&filter->tids, tid));
}

bool query_needs_symbols(const struct query *query)
{
	return query->keys & KEY_BIT(SORT_SYM) || query->filter->symbols.count ||
	       query->filter->hide_unresolved || query->filter->folds_libraries ||
	       query->filter->blame || query->filter->slower_than;
}
