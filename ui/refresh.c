/* Bringing the answers up to date with what is asked. */
#include "ui/app.h"

/* A key waits for this many samples. More are counted in steps, between which keys are answered. */
#define SAMPLES_AT_A_KEY 100000
/* The same with no key waiting. The default window stays below this at the default rate. */
#define SAMPLES_UNASKED UINT64_C(170000)
#define STEP (8 * MILLISECOND)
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

static void drop_successor(struct app *app)
{
	app->successor.is_under_way = false;
	profile_deinit(&app->successor.profile);
}

void forget_answers(struct app *app)
{
	drop_successor(app);
	forget_all_but_profile(app);
	profile_deinit(&app->profile);
}

static bool wants_calls(const struct app *app)
{
	return app->view->type->wants_calls && app->view->type->wants_calls(app);
}

static bool is_complete(const struct app *app, const struct profile *profile)
{
	if (wants_calls(app))
		return profile_has_calls(profile);
	return app->view->type->has_total_column && app->options.columns & COLUMN_TOTAL
		       ? profile->has_totals
		       : profile->is_counted;
}

static struct error *complete(const struct app *app, struct profile *profile, uint64_t deadline)
{
	TRY(profile_advance(profile, deadline));
	return profile->is_counted && !is_complete(app, profile)
		       ? profile_advance_calls(profile, deadline)
		       : NULL;
}

bool refresh_is_unfinished(const struct app *app)
{
	return app->successor.is_under_way || !is_complete(app, &app->profile);
}

/* Call it with the old window unpinned; one on everything would otherwise hold it all. */
static void follow_history(const struct app *app, struct window *window)
{
	if (app->monitor->live && !window->is_frozen)
		live_trim(app->monitor->live);
	window_follow(window, app_history(app));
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

static struct error *make_baseline_profile(struct app *app)
{
	struct query query = app_query(app);

	query.range = app->baseline.range;
	return app->is_comparing ? profile_init(&app->baseline.profile, &query) : NULL;
}

static struct error *make_profiles(struct app *app)
{
	bool moves = can_move_profile(app);

	app->timeline_is_behind = true;

	forget_all_but_profile(app);
	if (moves)
		scan_unpin(&app->profile.scan);
	else
		profile_deinit(&app->profile);
	follow_history(app, &app->window);

	struct query query = app_query(app);

	app->epoch = workspace_epoch(&app->monitor->workspace);
	TRY(moves ? profile_move(&app->profile, query.range)
		  : profile_begin(&app->profile, &query));
	if (!moves)
		app->profile_began = app->profile.scan.query.range;
	return make_baseline_profile(app);
}

static struct error *make_lines(struct app *app)
{
	app->view->lines.count = 0;
	tree_deinit(&app->tree);
	tree_deinit(&app->baseline.tree);
	app->tree.profile = &app->profile;
	app->baseline.tree.profile = &app->baseline.profile;
	if (app->profile.is_counted)
		TRY(app->view->type->list(app));
	view_reselect(app->view);
	return NULL;
}

static struct error *update_timeline(struct app *app)
{
	struct query query = filtered_query(app);
	/* Names that arrive late change which samples a filter by name lets through. */
	bool goes_by_names = *app->text_filter || app->filter.symbols.count;

	if (TAKE_OR(app->timeline_is_stale, false) ||
	    (goes_by_names && app->timeline_epoch != app->epoch))
		timeline_deinit(&app->timeline);
	app->timeline_epoch = app->epoch;
	app->timeline_is_behind = false;
	return timeline_update(&app->timeline, &query);
}

static struct error *complete_profile(struct app *app, uint64_t most_samples)
{
	struct profile *profile = &app->profile;

	if (scan_size(&profile->scan) > most_samples)
		return app->staleness >= STALE_WINDOW ? complete(app, profile, clock_now() + STEP)
						      : NULL;
	mark_stale(app, STALE_LINES);
	if (app->staleness == STALE_WINDOW && !wants_calls(app)) {
		TRY(profile_advance(profile, UINT64_MAX));
		return is_complete(app, profile) ? NULL : profile_add_totals(profile);
	}
	return complete(app, profile, UINT64_MAX);
}

static struct error *refresh_up_to(struct app *app, uint64_t most_samples)
{
	uint64_t began = clock_now();

	if (app->successor.is_under_way &&
	    (app->staleness >= STALE_LINES ||
	     app->window.is_frozen != app->successor.window.is_frozen)) {
		drop_successor(app);
		/* The window was not pinned meanwhile. */
		app->window.range.from =
			CLAMP(app_history(app).from, app->window.range.from, app->window.range.to);
		mark_stale(app, STALE_PROFILE);
	}
	if (app->staleness >= STALE_WINDOW)
		TRY(make_profiles(app));
	if (!is_complete(app, &app->profile))
		TRY(complete_profile(app, most_samples));
	if (app->staleness >= STALE_LINES)
		TRY(make_lines(app));
	app->timeline_is_stale |= app->staleness == STALE_TIMELINE;
	if (app->profile.is_counted &&
	    (app->timeline_is_behind || app->timeline_is_stale || app->window.is_frozen))
		TRY(update_timeline(app));
	if (app->staleness >= STALE_WINDOW) {
		app->refreshed_at = clock_now();
		app->refresh_cost = app->refreshed_at - began;
	}
	app->staleness = MIN(app->staleness, STALE_SCREEN);
	return NULL;
}

struct error *refresh_model(struct app *app)
{
	return refresh_up_to(app, SAMPLES_AT_A_KEY);
}

struct error *refresh_lines(struct app *app)
{
	if (wants_calls(app) || app->order.by == ORDER_TOTAL || *app->text_filter)
		return refresh_up_to(app, UINT64_MAX);
	TRY(refresh_model(app));
	if (app->profile.is_counted)
		return NULL;
	TRY(profile_advance(&app->profile, UINT64_MAX));
	mark_stale(app, STALE_LINES);
	return refresh_model(app);
}

void warn_of_wait(struct app *app)
{
	if (app->profile.usage.samples <= 2 * SAMPLES_UNASKED)
		return;
	tell(app, STYLE_PLAIN, "Counting...");
	draw_screen(app);
	*app->message_text = '\0';
}

struct error *refresh_unasked(struct app *app, enum staleness staleness)
{
	struct successor *successor = &app->successor;

	if (staleness < STALE_WINDOW || scan_size(&app->profile.scan) <= SAMPLES_UNASKED) {
		mark_stale(app, staleness);
		return refresh_up_to(app, 2 * SAMPLES_UNASKED);
	}
	scan_unpin(&app->profile.scan);
	*successor = (struct successor){ true, .window = app->window,
					 .epoch = workspace_epoch(&app->monitor->workspace) };
	follow_history(app, &successor->window);

	struct query query = app_query(app);

	query.range = successor->window.range;
	app->refresh_cost = 0;
	return profile_begin(&successor->profile, &query);
}

static struct error *succeed(struct app *app)
{
	struct profile profile = TAKE_OR(app->successor.profile, (struct profile){});

	forget_answers(app);
	app->profile = profile;
	app->timeline_is_behind = true;
	app->profile_began = profile.scan.query.range;
	app->window.range = app->successor.window.range;
	app->epoch = app->successor.epoch;
	mark_stale(app, STALE_LINES);
	return make_baseline_profile(app);
}

struct error *refresh_more(struct app *app)
{
	bool is_behind = app->successor.is_under_way, was_counted = app->profile.is_counted;
	struct profile *profile = is_behind ? &app->successor.profile : &app->profile;
	uint64_t began = clock_now();

	TRY(complete(app, profile, began + STEP));
	app->refreshed_at = clock_now();
	app->refresh_cost += app->refreshed_at - began;
	if (is_behind && is_complete(app, profile))
		return succeed(app);
	if (!is_behind && (is_complete(app, profile) || profile->is_counted != was_counted))
		mark_stale(app, STALE_LINES);
	return NULL;
}
