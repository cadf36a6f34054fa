#include "ui/scope.h"

void scope_deinit(struct scope *scope)
{
	filter_deinit(&scope->filter);
	vector_free(&scope->events);
}

struct error *scope_update_events(struct scope *scope)
{
	const struct recording *recording = &scope_session(scope)->recording;

	while (scope->events.count < recording->events.count) {
		const struct event *event = &recording->events.items[scope->events.count];

		TRY(vector_push(&scope->events, (struct event_choice){ event, 0 }));
		if (event->unit == UNIT_GLIMPSES && recording->counts_tasks && !scope->event)
			scope->event = scope->events.count - 1;
	}
	return NULL;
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

	struct label clock = format_wall_time(wall, "%T");

	if (!with_tenths)
		return clock;
	return format_label("%s.%u", clock.text, (unsigned)(wall % SECOND / SLICE_LENGTH));
}
