#include "ui/scope.h"

#include "query/thread_pools.h"

#define LONG_HISTORY (12 * HOUR)

void scope_deinit(struct scope *scope)
{
	filter_deinit(&scope->filter);
	text_vector_free(&scope->thread_pools);
	vector_free(&scope->events);
}

static bool has_choice(const struct scope *scope, const struct event *event)
{
	vector_for_each(choice, &scope->events)
		if (choice->event == event)
			return true;
	return false;
}

struct error *scope_update_events(struct scope *scope)
{
	const struct recording *recording = &scope_session(scope)->recording;

	vector_for_each(event, &recording->events) {
		if (has_choice(scope, event))
			continue;
		TRY(vector_push(&scope->events, (struct event_choice){ event, 0 }));
		if (event->unit == UNIT_REMOTE_NANOSECONDS && recording->counts_tasks &&
		    !scope->event)
			scope->event = scope->events.count - 1;
	}
	if (scope_has_unit(scope, UNIT_WAIT_NANOSECONDS) && !has_choice(scope, &wall_event) &&
	    cpu_event_of(scope_session(scope)) != UINT32_MAX)
		return vector_push(&scope->events, (struct event_choice){ &wall_event, 0 });
	return NULL;
}

static size_t find_unit(const struct scope *scope, enum event_unit unit)
{
	size_t at = 0;

	while (at < scope->events.count && scope->events.items[at].event->unit != unit)
		at++;
	return at;
}

bool scope_has_unit(const struct scope *scope, enum event_unit unit)
{
	return find_unit(scope, unit) < scope->events.count;
}

bool scope_show_unit(struct scope *scope, enum event_unit unit)
{
	if (scope_has_unit(scope, unit))
		scope->event = find_unit(scope, unit);
	return scope_has_unit(scope, unit);
}

bool scope_event_has_samples(const struct scope *scope, size_t event)
{
	return event_has_samples(scope->workspace->sessions.items, scope->workspace->sessions.count,
				 scope->events.items[event]);
}

struct time_range scope_history(const struct scope *scope)
{
	return sessions_range(scope->workspace->sessions.items, scope->workspace->sessions.count);
}

uint64_t scope_coverage(const struct scope *scope, struct time_range range)
{
	return sessions_coverage(scope->workspace->sessions.items, scope->workspace->sessions.count,
				 range);
}

struct label scope_time_label(const struct scope *scope, uint64_t time, bool with_tenths)
{
	uint64_t wall = sessions_wall_time(scope->workspace->sessions.items,
					   scope->workspace->sessions.count, time);

	if (!wall)
		return format_label("%.1fs", to_seconds(time));

	bool is_long = time_range_length(scope_history(scope)) > LONG_HISTORY;
	struct label clock = format_wall_time(wall, is_long ? "%a %d %T" : "%T");

	if (!with_tenths)
		return clock;
	return format_label("%s.%u", clock.text, (unsigned)(wall % SECOND / SLICE_LENGTH));
}

struct error *scope_update_pools(struct scope *scope)
{
	const struct workspace *workspace = scope->workspace;
	uint64_t end = scope_history(scope).to;
	/* They are sought once a second, and more often while the first rows appear. */
	uint64_t state =
		hash_mix((uintptr_t)scope_session(scope), end < SECOND ? end : end - end % SECOND);

	if (!scope->pools_threads)
		return NULL;
	if (TAKE_OR(scope->pools_are_for, state) != state)
		TRY(thread_pools_find(&scope->thread_pools, workspace->sessions.items,
				      workspace->sessions.count));
	text_vector_free(&scope->filter.thread_pools);
	return text_vector_copy(&scope->filter.thread_pools, &scope->thread_pools);
}
