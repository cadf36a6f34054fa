#include "ui/loading.h"

#include <poll.h>

/* A frozen window is loaded again once the source has grown by a hundredth and by this. */
#define GROWTH_IGNORED (20 * SECOND)
/* One that follows is, once it has grown by a hundredth of the window, or by this. */
#define LONGEST_LAG (60 * SECOND)

void loading_deinit(struct loading *loading)
{
	source_drop_seek(TAKE(loading->next));
}

static bool has_grown_enough(const struct scope *scope)
{
	struct time_range loaded = scope_history(scope);
	uint64_t growth =
		saturating_sub(source_overview(scope_session(scope))->range.to, loaded.to);

	return growth >= MIN(MIN(scope->window.live_length, loaded.to) / 100, LONGEST_LAG);
}

struct source_view scope_view(const struct scope *scope, bool follows)
{
	const struct filter *waiters = filter_before_blame(&scope->filter);
	struct time_range all = follows && (scope->window.is_frozen || has_grown_enough(scope))
					? source_overview(scope_session(scope))->range
					: scope_history(scope);
	struct source_view view = {
		.end = all.to,
		.has_margin = true,
		.needs_samples = scope->filter.blame || waiters->slower_than ||
				 scope_event(scope)->unit == UNIT_CALL_NANOSECONDS,
		.needs_cpus = waiters->has_cpus || sort_keys_mask(&scope->keys) & KEY_BIT(SORT_CPU)
	};
	struct window window = scope->window;

	window_follow(&window, all);
	view.ranges[0] = window.range;
	if (scope->is_comparing)
		view.ranges[1] = scope->baseline;
	if (window.is_frozen)
		view.end = saturating_sub(all.to, all.to / 100 + GROWTH_IGNORED);
	return view;
}

static struct error *work_until(struct session *session, uint64_t deadline)
{
	struct workers *workers = session->workspace->workers;

	do {
		struct timespec timeout = timeout_until(deadline);

		if (source_progress(session).is_waiting &&
		    ppoll(&(struct pollfd){ .fd = workers_fd(workers), .events = POLLIN }, 1,
			  &timeout, NULL) > 0)
			workers_collect(workers);
		TRY(source_step(session));
	} while (source_progress(session).is_loading && clock_now() < deadline);
	return NULL;
}

static struct error *load_view(struct loading *loading, struct session *session,
			       const struct source_view *view, uint64_t deadline)
{
	if (!loading->next || !source_holds(loading->next, view)) {
		loading_deinit(loading);
		TRY(source_begin_seek(session, view, &loading->next));
	}
	return loading_is_done(loading) ? NULL : work_until(loading->next, deadline);
}

struct error *loading_update(struct loading *loading, struct scope *scope,
			     const struct source_view *view, uint64_t deadline)
{
	scope->is_loading = !source_holds(scope_session(scope), view);
	if (!scope->is_loading) {
		loading_deinit(loading);
		*loading = (struct loading){ .window = scope->window, .baseline = view->ranges[1] };
		return NULL;
	}
	if (loading->has_failed &&
	    !memcmp(view->ranges, loading->failed_view.ranges, sizeof(view->ranges)))
		return NULL;

	struct error *error = load_view(loading, scope_session(scope), view, deadline);

	loading->has_failed = error;
	loading->failed_view = *view;
	if (error)
		loading_deinit(loading);
	scope->progress =
		loading->next ? source_progress(loading->next) : (struct source_progress){};
	return error;
}

struct error *loading_finish(struct loading *loading, struct scope *scope)
{
	struct label event = format_label("%s", scope_event(scope)->name);

	source_end_seek(TAKE(loading->next));
	scope->is_loading = false;
	scope->events.count = scope->event = 0;
	TRY(scope_update_events(scope));
	for (size_t i = 0; i < scope->events.count; i++)
		if (!strcmp(scope->events.items[i].event->name, event.text))
			scope->event = i;
	return NULL;
}
