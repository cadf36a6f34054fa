#include "query/query.h"

#include <strings.h>

#include "base/suggest.h"

static const struct {
	const char *name, *alias, *heading;
} sort_key_table[SORT_KEYS] = {
	[SORT_COMM] = { "comm", "command", "Command" },
	[SORT_PID] = { "pid", "process", "PID" },
	[SORT_TID] = { "tid", "thread", "TID" },
	[SORT_DSO] = { "dso", "object", "Object" },
	[SORT_SYM] = { "sym", "symbol", "Symbol" },
	[SORT_SRCLINE] = { "srcline", "line", "Source" },
	[SORT_CPU] = { "cpu", "cpu", "CPU" },
	[SORT_CGROUP] = { "cgroup", "cgroup", "Cgroup" },
	[SORT_TRACE] = { "trace", "trace", "Trace" },
};

const char *sort_key_name(enum sort_key key)
{
	return sort_key_table[key].name;
}

const char *sort_key_heading(enum sort_key key)
{
	return sort_key_table[key].heading;
}

static struct error *parse_sort_key(const char *name, enum sort_key *key)
{
	struct suggestion suggestion = suggestion_for(name);

	for (*key = 0; *key < SORT_KEYS; (*key)++) {
		if (!strcasecmp(name, sort_key_table[*key].name) ||
		    !strcasecmp(name, sort_key_table[*key].alias))
			return NULL;
		suggestion_consider(&suggestion, sort_key_table[*key].name);
		suggestion_consider(&suggestion, sort_key_table[*key].alias);
	}
	return error_usage("unknown sort key '%s' (the keys are comm, pid, tid, dso, sym, srcline, "
			   "cpu, cgroup and trace)%s",
			   name, suggestion.hint);
}

struct error *sort_keys_parse(struct sort_keys *keys, const char *list)
{
	AUTO(text_vector_free) text_vector names = {};
	struct sort_keys parsed = *list == '+' ? DEFAULT_SORT_KEYS : (struct sort_keys){};
	enum sort_key key;

	TRY(text_vector_split(&names, list + (*list == '+')));
	if (!names.count)
		return error_usage("no sort key was given; try comm,dso,sym");
	vector_for_each(name, &names) {
		TRY(parse_sort_key(*name, &key));
		if (!(sort_keys_mask(&parsed) & KEY_BIT(key)))
			parsed.keys[parsed.count++] = key;
	}
	*keys = parsed;
	return NULL;
}

uint32_t sort_keys_mask(const struct sort_keys *keys)
{
	uint32_t mask = 0;

	for (size_t i = 0; i < keys->count; i++)
		mask |= KEY_BIT(keys->keys[i]);
	return mask;
}

/* Narrow columns go before wide ones. */
static int column_rank(enum sort_key key)
{
	return key == SORT_CPU ? -2 : key == SORT_CGROUP ? -1 : (int)key;
}

void sort_keys_toggle(struct sort_keys *keys, enum sort_key key)
{
	bool was_on = sort_keys_mask(keys) & KEY_BIT(key), placed = was_on;
	struct sort_keys toggled = {};

	for (size_t i = 0; i < keys->count; i++) {
		if (!placed && column_rank(key) < column_rank(keys->keys[i])) {
			toggled.keys[toggled.count++] = key;
			placed = true;
		}
		if (keys->keys[i] != key)
			toggled.keys[toggled.count++] = keys->keys[i];
	}
	if (!placed)
		toggled.keys[toggled.count++] = key;
	*keys = toggled;
}

void filter_deinit(struct filter *filter)
{
	while (filter->zooms.count)
		filter_zoom_out(filter);
	vector_free(&filter->zooms);
	vector_free(&filter->pids);
	vector_free(&filter->tids);
	text_vector_free(&filter->comms);
	text_vector_free(&filter->dsos);
	text_vector_free(&filter->symbols);
}

struct error *filter_copy(struct filter *to, const struct filter *from)
{
	*to = (struct filter){ .has_cpus = from->has_cpus,
			       .cpus = from->cpus,
			       .hide_kernel = from->hide_kernel,
			       .hide_user = from->hide_user,
			       .hide_unresolved = from->hide_unresolved,
			       .relative = from->relative };
	vector_for_each(zoom, &from->zooms)
		TRY(filter_zoom_in(to, zoom->key, zoom->id, zoom->name));
	vector_for_each(pid, &from->pids)
		TRY(vector_push(&to->pids, *pid));
	vector_for_each(tid, &from->tids)
		TRY(vector_push(&to->tids, *tid));
	TRY(text_vector_copy(&to->comms, &from->comms));
	TRY(text_vector_copy(&to->dsos, &from->dsos));
	return text_vector_copy(&to->symbols, &from->symbols);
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

uint32_t event_position_in(const struct session *session, struct event_choice choice)
{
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
			if (context_at(history, id)->event == position)
				return true;
	}
	return false;
}

struct time_range sessions_range(struct session *const *sessions, size_t count)
{
	struct time_range all = history_range(&sessions[0]->history);

	for (size_t i = 1; i < count; i++) {
		struct time_range range = history_range(&sessions[i]->history);

		all = (struct time_range){ MIN(all.from, range.from), MAX(all.to, range.to) };
	}
	return all;
}
