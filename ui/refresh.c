/* Bringing the answers up to date with what is asked. */
#include "ui/app.h"

/* Above this many samples, the totals follow the rows, in steps between which keys are answered. */
#define QUICK_TOTALS_SAMPLES 100000
/* Running totals have no steps. The default window stays below this at the default rate. */
#define RUNNING_TOTALS_SAMPLES 170000
#define TOTALS_STEP (8 * MILLISECOND)
/* A profile that follows the present gathers old rows, so it is made anew after this long. */
#define PROFILE_LIFE (30 * SECOND)

struct query app_query(const struct app *app)
{
	const struct workspace *workspace = &app->monitor->workspace;

	return (struct query){
		.sessions = workspace->sessions.items,
		.session_count = workspace->sessions.count,
		.event = app->events.items[app->event],
		.range = app->window.range,
		.filter = &app->filter,
		.keys = app->view->type->keys ? app->view->type->keys(app) : 0,
		.inlines = app->options.inlines,
		.by_name = app->is_comparing,
	};
}

struct query filtered_query(const struct app *app)
{
	/* The Counters view has no keys: its filter is about the names of counters. */
	const struct view_type *tab = app->views[app->tab].type;
	struct query query = app_query(app);

	query.keys = tab->keys ? tab->keys(app) : 0;
	query.text = *app->text_filter && tab->keys ? app->text_filter : NULL;
	query.text_in_callers = tab->shows_stacks;
	return query;
}

struct time_range app_history(const struct app *app)
{
	const struct workspace *workspace = &app->monitor->workspace;

	return sessions_range(workspace->sessions.items, workspace->sessions.count);
}

uint64_t app_coverage(const struct app *app, struct time_range range)
{
	uint64_t longest = 0;

	vector_for_each(session, &app->monitor->workspace.sessions) {
		uint64_t coverage = history_coverage(&(*session)->history, range);

		longest = MAX(longest, coverage);
	}
	return longest;
}

void choose_view(struct app *app)
{
	enum view_id id = app->annotated.count			      ? VIEW_ANNOTATE
			  : app->is_comparing && app->tab == VIEW_TOP ? VIEW_DIFF
								      : app->tab;

	if (app->view)
		app->view->lines.count = 0;
	app->view = &app->views[id];
	mark_stale(app, *app->text_filter ? STALE_TIMELINE : STALE_PROFILE);
}

static void forget_all_but_profile(struct app *app)
{
	app->view->lines.count = 0;
	counter_totals_deinit(&app->counters);
	diff_deinit(&app->baseline.diff);
	tree_deinit(&app->baseline.tree);
	profile_deinit(&app->baseline.profile);
	tree_deinit(&app->tree);
}

void forget_answers(struct app *app)
{
	forget_all_but_profile(app);
	profile_deinit(&app->profile);
}

static bool wants_calls(const struct app *app)
{
	return app->view->type->wants_calls && app->view->type->wants_calls(app);
}

bool totals_are_owed(const struct app *app)
{
	if (wants_calls(app))
		return !profile_has_calls(&app->profile);
	return app->view->type->has_total_column && app->options.columns & COLUMN_TOTAL &&
	       !app->profile.has_totals;
}

/* Not once it holds on to what the history has let go. */
static bool can_move_profile(const struct app *app)
{
	struct time_range history = app_history(app);

	return app->staleness == STALE_WINDOW && !app->profile.scan.is_pending &&
	       app->epoch == workspace_epoch(&app->monitor->workspace) &&
	       history.from <= app->profile_began.from &&
	       history.to < app->profile_began.to + PROFILE_LIFE;
}

static struct error *make_profiles(struct app *app)
{
	bool moves = can_move_profile(app);

	forget_all_but_profile(app);
	if (moves)
		scan_unpin(&app->profile.scan);
	else
		profile_deinit(&app->profile);
	/* The old window is unpinned only now; a window on everything would otherwise hold it all.
	 */
	if (app->monitor->live && !app->window.is_frozen)
		live_trim(app->monitor->live);
	window_follow(&app->window, app_history(app));

	struct query query = app_query(app);

	app->epoch = workspace_epoch(&app->monitor->workspace);
	TRY(moves ? profile_move(&app->profile, query.range) : profile_init(&app->profile, &query));
	if (!moves)
		app->profile_began = app->profile.scan.query.range;
	query.range = app->baseline.range;
	return app->is_comparing ? profile_init(&app->baseline.profile, &query) : NULL;
}

static struct error *make_lines(struct app *app)
{
	app->view->lines.count = 0;
	tree_deinit(&app->tree);
	tree_deinit(&app->baseline.tree);
	app->tree.profile = &app->profile;
	app->baseline.tree.profile = &app->baseline.profile;
	TRY(app->view->type->list(app));
	view_reselect(app->view);
	return NULL;
}

static struct error *update_timeline(struct app *app)
{
	struct query query = filtered_query(app);
	/* Names that arrive late change which samples a filter by name lets through. */
	bool goes_by_names = *app->text_filter || app->filter.symbols.count;

	if (TAKE_OR(app->timeline_is_stale, false) || app->staleness == STALE_TIMELINE ||
	    (goes_by_names && app->timeline_epoch != app->epoch))
		timeline_deinit(&app->timeline);
	app->timeline_epoch = app->epoch;
	return timeline_update(&app->timeline, &query);
}

struct error *refresh_model(struct app *app, bool in_haste)
{
	uint64_t began = clock_now();

	if (app->staleness >= STALE_WINDOW)
		TRY(make_profiles(app));
	if (app->staleness == STALE_WINDOW && totals_are_owed(app) && !wants_calls(app) &&
	    app->profile.samples <= RUNNING_TOTALS_SAMPLES)
		TRY(profile_add_totals(&app->profile));
	if (totals_are_owed(app) && (!in_haste || app->profile.samples <= QUICK_TOTALS_SAMPLES)) {
		TRY(profile_add_calls(&app->profile));
		mark_stale(app, STALE_LINES);
	}
	if (app->staleness >= STALE_LINES)
		TRY(make_lines(app));
	if (app->staleness >= STALE_WINDOW || app->timeline_is_stale || app->window.is_frozen)
		TRY(update_timeline(app));
	if (app->staleness >= STALE_WINDOW) {
		app->refreshed_at = clock_now();
		app->refresh_cost = app->refreshed_at - began;
	}
	app->staleness = MIN(app->staleness, STALE_SCREEN);
	return NULL;
}

struct error *refresh_totals(struct app *app)
{
	uint64_t began = clock_now();

	TRY(profile_advance_calls(&app->profile, began + TOTALS_STEP));
	app->refreshed_at = clock_now();
	app->refresh_cost += app->refreshed_at - began;
	if (profile_has_calls(&app->profile))
		mark_stale(app, STALE_LINES);
	return NULL;
}
