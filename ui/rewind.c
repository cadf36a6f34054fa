/* The keys that move through time, and the baseline. */
#include "ui/app.h"

/* Without a mark, the baseline is this much of the time before the window. */
#define IMPLIED_BASELINE (10 * SECOND)

void freeze(struct app *app)
{
	if (!time_range_length(app->window.range))
		mark_stale(app, STALE_PROFILE);
	window_freeze(&app->window, app_history(app));
}

struct error *toggle_freeze(struct app *app, UNUSED int key)
{
	if (app->window.is_frozen) {
		app->window.is_frozen = false;
		/* A baseline that nobody marked was only there to explain this window. */
		if (app->baseline.is_implied)
			stop_comparing(app);
		mark_stale(app, STALE_PROFILE);
	} else {
		freeze(app);
	}
	return NULL;
}

struct error *move_window(struct app *app, int key)
{
	struct time_range before = app->window.range;

	window_step(&app->window, key == ']', app_history(app));
	if (!memcmp(&before, &app->window.range, sizeof(before)))
		tell(app, STYLE_PLAIN,
		     key == '['		? "the history goes back no further"
		     : is_sampling(app) ? "this is the present; Space follows it"
					: "the recording ends here");
	mark_stale(app, STALE_PROFILE);
	return NULL;
}

struct error *resize_window(struct app *app, int key)
{
	app->window.is_frozen |= !is_sampling(app);
	window_resize(&app->window, key != '-', app_history(app));
	mark_stale(app, STALE_PROFILE);
	return NULL;
}

struct error *jump_to_spike(struct app *app, int key)
{
	AUTO_VECTOR spike_vector spikes = {};

	TRY(timeline_find_spikes(&app->timeline, &spikes));

	size_t index = window_jump(&app->window, &spikes, key == '}', app_history(app));

	if (index == SIZE_MAX) {
		tell(app, STYLE_PLAIN,
		     !spikes.count ? "CPU use has no spike in this history"
		     : key == '}'  ? "there is no later spike"
				   : "there is no earlier spike");
		return NULL;
	}
	tell(app, STYLE_PLAIN, "spike %zu of %zu, %s long; x shows what is different about it",
	     index + 1, spikes.count, format_duration(time_range_length(app->window.range)).text);
	mark_stale(app, STALE_PROFILE);
	return NULL;
}

struct error *count_from_now(struct app *app, UNUSED int key)
{
	if (!is_sampling(app)) {
		tell(app, STYLE_PLAIN,
		     "no more samples will come; [ ] + - choose a part of what there is");
		return NULL;
	}
	app->window.is_frozen = false;
	app->window.counts_from_mark = true;
	app->window.mark = app_history(app).to;
	mark_stale(app, STALE_PROFILE);
	return NULL;
}

void drop_baseline(struct app *app)
{
	struct baseline *baseline = &app->baseline;

	for (size_t i = 0; i < baseline->pins.count; i++)
		history_unpin(&app->monitor->workspace.sessions.items[i]->history,
			      &baseline->pins.items[i]);
	vector_free(&baseline->pins);
	baseline->is_set = baseline->is_implied = false;
}

static struct error *set_baseline(struct app *app, struct time_range range)
{
	struct baseline *baseline = &app->baseline;

	drop_baseline(app);
	baseline->range = range;
	vector_for_each(session, &app->monitor->workspace.sessions) {
		TRY(vector_push(&baseline->pins, (slice_vector){}));
		TRY(history_pin(&(*session)->history, range, vector_last(&baseline->pins)));
	}
	baseline->is_set = true;
	mark_stale(app, app->is_comparing ? STALE_PROFILE : STALE_SCREEN);
	return NULL;
}

struct error *mark_baseline(struct app *app, UNUSED int key)
{
	if (!app_coverage(app, app->window.range))
		return error_new("this window holds no recorded time, so it cannot be a baseline");
	tell(app, STYLE_PLAIN, "this window is the baseline, until M; go to another and press x");
	return set_baseline(app, app->window.range);
}

struct error *unmark_baseline(struct app *app, UNUSED int key)
{
	tell(app, STYLE_PLAIN,
	     app->baseline.is_set ? "the baseline is dropped"
				  : "there is no baseline; m marks one");
	drop_baseline(app);
	if (app->is_comparing)
		stop_comparing(app);
	return NULL;
}

/* The time just before the window, or just after it if none before is left. */
static struct error *imply_baseline(struct app *app)
{
	struct time_range window = app->window.range, history = app_history(app);
	struct time_range before = time_range_overlap(
		history,
		(struct time_range){ saturating_sub(window.from, IMPLIED_BASELINE), window.from });
	struct time_range after = time_range_overlap(
		history, (struct time_range){ window.to, window.to + IMPLIED_BASELINE });
	bool is_before = app_coverage(app, before);
	uint64_t length = app_coverage(app, is_before ? before : after);

	if (!length)
		return error_new(time_range_length(before) || time_range_length(after)
					 ? "the time around the window is no longer in the "
					   "history; mark a baseline with m"
					 : "there is nothing to compare with: narrow the window "
					   "with -, or mark a baseline with m");
	TRY(set_baseline(app, is_before ? before : after));
	app->baseline.is_implied = true;
	tell(app, STYLE_PLAIN, "compared with %s from %s the window; m marks another baseline",
	     format_duration(length).text, is_before ? "before" : "after");
	return NULL;
}

void stop_comparing(struct app *app)
{
	app->is_comparing = app->baseline.is_inverted = false;
	if (app->baseline.is_implied)
		drop_baseline(app);
	choose_view(app);
}

struct error *toggle_comparison(struct app *app, UNUSED int key)
{
	while (app->annotated.count)
		close_annotation(app);
	if (app->is_comparing && (app->tab == VIEW_TOP || app->tab == VIEW_FLAME)) {
		stop_comparing(app);
		return NULL;
	}
	if (!app->baseline.is_set)
		TRY(imply_baseline(app));
	app->is_comparing = true;
	if (app->tab != VIEW_FLAME)
		app->tab = VIEW_TOP;
	choose_view(app);
	return NULL;
}
