#include "ui/browsing.h"

#define REFRESH_INTERVAL (2 * SECOND)
#define REST_FACTOR 20
/* So much is loaded on either side of a window, so that small steps need no loading. */
#define MARGIN (20 * SECOND)

struct error *browsing_begin(struct browsing *browsing, struct archive *archive)
{
	*browsing = (struct browsing){ archive, .refresh_at = clock_now() + REFRESH_INTERVAL };
	return archive_timeline(archive, &browsing->timeline);
}

void browsing_deinit(struct browsing *browsing)
{
	timeline_deinit(&browsing->timeline);
}

struct error *browsing_follow(struct browsing *browsing, struct scope *scope)
{
	bool has_changed;

	if (clock_now() < browsing->refresh_at)
		return NULL;
	browsing->refresh_at = clock_now() + REFRESH_INTERVAL;
	TRY(archive_refresh(browsing->archive, &scope_session(scope)->notes, &has_changed));
	return has_changed ? archive_timeline(browsing->archive, &browsing->timeline) : NULL;
}

static struct time_range window_of(const struct browsing *browsing, const struct scope *scope)
{
	struct window window = scope->window;

	window_follow(&window, browsing->timeline.range);
	return window.range;
}

static bool holds(const struct browsing *browsing, struct time_range range, bool is_thinned)
{
	for (size_t i = 0; i < LOADED_RANGES; i++) {
		struct time_range loaded = browsing->loaded[i];

		/* Thinned samples have coarse times, which fit only the range that they were loaded
		 * for. */
		if (is_thinned ? range.from == loaded.from && range.to == loaded.to
			       : range.from >= loaded.from && range.to <= loaded.to)
			return true;
	}
	return !time_range_length(range);
}

bool browsing_is_loaded(const struct browsing *browsing, const struct scope *scope)
{
	bool is_thinned = session_is_thinned(scope_session(scope));
	struct time_range window = window_of(browsing, scope);

	/* A window in the past need not be loaded again for each few seconds that the archive
	 * grows. */
	return browsing->loaded_end +
			       (scope->window.is_frozen
					? time_range_length(browsing->timeline.range) / 100 + MARGIN
					: 0) >=
		       browsing->timeline.range.to &&
	       holds(browsing, window, is_thinned) &&
	       (!scope->is_comparing || holds(browsing, scope->baseline, is_thinned));
}

static struct error *load(struct browsing *browsing, struct workspace *workspace,
			  struct session **session)
{
	struct session_options options = workspace->sessions.items[0]->options;
	size_t count = workspace->sessions.count;
	struct error *error = session_open_archive(workspace, browsing->archive, browsing->loaded,
						   &options, session);

	if (error && workspace->sessions.count > count)
		workspace_remove(workspace, count);
	return error;
}

struct error *browsing_load(struct browsing *browsing, struct scope *scope)
{
	struct workspace *workspace = scope->workspace;
	struct time_range window = window_of(browsing, scope);
	struct label event = format_label("%s", scope_event(scope)->name);
	struct session *session;

	browsing->window = scope->window;
	browsing->loaded[0] = window;
	browsing->loaded[1] = scope->is_comparing ? scope->baseline : (struct time_range){};
	browsing->loaded_end = browsing->timeline.range.to;
	if (time_range_length(window) <= MARGIN && !session_is_thinned(scope_session(scope)))
		browsing->loaded[0] = (struct time_range){ saturating_sub(window.from, MARGIN),
							   window.to + MARGIN };

	uint64_t began = clock_now();

	TRY(load(browsing, workspace, &session));
	/* A wide view that follows the recorder would otherwise be loading most of the time. */
	browsing->refresh_at =
		clock_now() + MAX(REFRESH_INTERVAL, REST_FACTOR * (clock_now() - began));
	/* The wider range has had too many samples, so the window is loaded by itself. */
	if (session->thinning > 1 && browsing->loaded[0].to != window.to) {
		workspace_remove(workspace, 1);
		browsing->loaded[0] = window;
		TRY(load(browsing, workspace, &session));
	}
	TRY(vector_reserve(&scope->events, session->recording.events.count + 1));
	if (!session->recording.events.count) {
		workspace_remove(workspace, 1);
		return error_new("the archive can no longer be read");
	}
	/* What has been said of the archive is not said again. */
	vector_for_each(note, &session->notes)
		error_free(text_vector_note(&scope_session(scope)->notes, "%s", *note));
	session->notes = TAKE_OR(scope_session(scope)->notes, session->notes);
	workspace_remove(workspace, 0);
	scope->events.count = scope->event = 0;
	TRY(scope_update_events(scope));
	for (size_t i = 0; i < scope->events.count; i++)
		if (!strcmp(scope->events.items[i].event->name, event.text))
			scope->event = i;
	return NULL;
}
