#include "ui/rewind.h"
#include "base/when.h"

/* Without a mark, the baseline is this much of the time before the window. */
#define IMPLIED_BASELINE (10 * SECOND)
#define GRAINS_IN_WINDOW 60
#define SHORTEST_CALM (5 * SLICE_LENGTH)

void rewind_freeze(struct scope *scope)
{
	window_freeze(&scope->window, scope_history(scope));
}

void rewind_toggle_freeze(struct scope *scope)
{
	if (!scope->window.is_frozen) {
		rewind_freeze(scope);
		return;
	}
	scope->window.is_frozen = false;
	/* A baseline that nobody marked was only there to explain this window. */
	if (scope->baseline_is_implied)
		comparison_stop(scope);
}

void rewind_step(struct scope *scope, struct message *message, bool forward)
{
	struct time_range before = scope->window.range;

	window_step(&scope->window, forward, scope_history(scope));
	if (memcmp(&before, &scope->window.range, sizeof(before)) != 0)
		return;
	if (!forward)
		tell(message, STYLE_PLAIN, "the history goes back no further");
	else if (scope_is_sampling(scope))
		tell(message, STYLE_PLAIN, "this is the present; Space follows it");
	else
		tell(message, STYLE_PLAIN, "the recording ends here");
}

void rewind_resize(struct scope *scope, bool wider)
{
	scope->window.is_frozen |= !scope_is_sampling(scope) && !scope_seeks(scope);
	window_resize(&scope->window, wider, scope_history(scope));
}

/* A thread that goes from waiting for work to waiting for a lock leaves the sum as it was. */
static struct error *find_stalls(const struct scope *scope, spike_vector *spikes)
{
	AUTO(filter_deinit) struct filter filter = {};
	AUTO(timeline_deinit) struct timeline stalls = {};
	const struct workspace *workspace = scope->workspace;

	TRY(filter_copy(&filter, filter_before_blame(&scope->filter)));
	filter.only_stalls = true;
	TRY(timeline_update(
		&stalls, &(struct query){ workspace->sessions.items, workspace->sessions.count,
					  scope->events.items[scope->event], .filter = &filter }));
	return timeline_find_spikes(&stalls, 0, spikes);
}

struct error *rewind_to_spike(struct scope *scope, struct message *message,
			      const struct timeline *timeline, bool forward)
{
	AUTO_VECTOR spike_vector spikes = {};

	if (scope_seeks(scope) &&
	    memcmp(&scope->last_spike, &scope->window.range, sizeof(scope->last_spike)) != 0)
		scope->spike_grain = time_range_length(scope->window.range) / GRAINS_IN_WINDOW;
	if (timeline->is_of_waits)
		TRY(find_stalls(scope, &spikes));
	if (!spikes.count)
		TRY(timeline_find_spikes(timeline, scope->spike_grain, &spikes));

	size_t index = window_jump(&scope->window, &spikes, forward, scope_history(scope));

	if (index != SIZE_MAX)
		scope->last_spike = scope->window.range;
	if (!spikes.count)
		tell(message, STYLE_PLAIN, "%s has no spike in this history",
		     timeline->is_of_waits ? "waiting" : "CPU use");
	else if (index == SIZE_MAX)
		tell(message, STYLE_PLAIN, "there is no %s spike", forward ? "later" : "earlier");
	else
		tell(message, STYLE_PLAIN,
		     "spike %zu of %zu, %s long; x shows what is different about it", index + 1,
		     spikes.count, format_duration(time_range_length(scope->window.range)).text);
	return NULL;
}

struct error *rewind_to_time(struct scope *scope, const char *text)
{
	const struct workspace *workspace = scope->workspace;
	bool has_end = strchr(text, ',');
	struct sentence typed = format_sentence("%s%s", text, has_end ? "" : ",");
	struct time_range wall, range;

	if (!*text)
		return NULL;
	if (sessions_wall_time(workspace->sessions.items, workspace->sessions.count, 0)) {
		TRY(sessions_find_wall_range(workspace->sessions.items, workspace->sessions.count,
					     typed.text, &wall));
		range = sessions_range_of_wall(workspace->sessions.items, workspace->sessions.count,
					       wall);
	} else if (range_is_by_clock(typed.text)) {
		return error_new("the time of day is not known here; give seconds from the start");
	} else {
		TRY(parse_seconds_range(typed.text, &range));
	}

	uint64_t length = window_length(&scope->window);

	if (!has_end)
		range.to = range.from + (length < time_range_length(scope_history(scope))
						 ? length
						 : IMPLIED_BASELINE);
	window_place(&scope->window, time_range_overlap(range, scope_history(scope)),
		     scope_history(scope));
	return NULL;
}

void rewind_count_from_now(struct scope *scope, struct message *message)
{
	if (!scope_is_sampling(scope)) {
		tell(message, STYLE_PLAIN,
		     "no more samples will come; [ ] + - choose a part of what there is");
		return;
	}
	scope->window.is_frozen = false;
	scope->window.counts_from_mark = true;
	scope->window.mark = scope_history(scope).to;
}

struct error *baseline_mark(struct scope *scope, struct message *message)
{
	if (!scope_coverage(scope, scope->window.range))
		return error_new("this window holds no recorded time, so it cannot be a baseline");
	scope->baseline = scope->window.range;
	scope->baseline_is_implied = false;
	tell(message, STYLE_PLAIN,
	     "this window is the baseline, until M; go to another and press x");
	return NULL;
}

static void forget_baseline(struct scope *scope)
{
	scope->baseline = (struct time_range){};
	scope->baseline_is_implied = scope->is_comparing = false;
}

void baseline_drop(struct scope *scope, struct message *message)
{
	tell(message, STYLE_PLAIN,
	     scope_has_baseline(scope) ? "the baseline is dropped"
				       : "there is no baseline; m marks one");
	forget_baseline(scope);
}

/* The longest stretch of @range without a spike, or all of it if there is hardly any. */
static struct time_range calm_part(struct time_range range, const spike_vector *spikes)
{
	struct time_range best = {}, part = { range.from, range.to };

	for (size_t i = 0; i <= spikes->count; i++) {
		part.to = i < spikes->count ? MIN(spikes->items[i].from, range.to) : range.to;
		if (time_range_length(part) >= time_range_length(best))
			best = part;
		if (i < spikes->count)
			part.from = MAX(part.from, spikes->items[i].to);
	}
	return time_range_length(best) >= SHORTEST_CALM ? best : range;
}

/* The time just before the window, or just after it if none before is left. */
static struct error *imply_baseline(struct scope *scope, const struct timeline *timeline)
{
	AUTO_VECTOR spike_vector spikes = {};
	struct time_range window = scope->window.range, history = scope_history(scope);
	uint64_t length = MAX(IMPLIED_BASELINE, scope_seeks(scope) ? time_range_length(window) : 0);
	struct time_range before = time_range_overlap(
		history, (struct time_range){ saturating_sub(window.from, length), window.from });
	struct time_range after =
		time_range_overlap(history, (struct time_range){ window.to, window.to + length });
	struct time_range chosen = scope_coverage(scope, before) ? before : after;

	if (!scope_coverage(scope, chosen))
		return error_new(time_range_length(before) || time_range_length(after)
					 ? "the time around the window is no longer in the "
					   "history; mark a baseline with m"
					 : "there is nothing to compare with: narrow the window "
					   "with -, or mark a baseline with m");
	TRY(timeline_find_spikes(timeline, scope_seeks(scope) ? length / GRAINS_IN_WINDOW : 0,
				 &spikes));
	scope->baseline = calm_part(chosen, &spikes);
	scope->baseline_is_implied = true;
	scope->baseline_is_for = window;
	return NULL;
}

struct error *comparison_start(struct scope *scope, struct message *message,
			       const struct timeline *timeline)
{
	if (!scope_has_baseline(scope) && scope->filter.slower_than) {
		tell(message, STYLE_PLAIN,
		     "the slow calls, compared with the other calls of the window");
	} else if (!scope_has_baseline(scope)) {
		TRY(imply_baseline(scope, timeline));
		tell(message, STYLE_PLAIN,
		     "compared with %s from %s the window; m marks another baseline",
		     format_duration(scope_coverage(scope, scope->baseline)).text,
		     scope->baseline.from < scope->window.range.from ? "before" : "after");
	}
	scope->is_comparing = true;
	return NULL;
}

void comparison_follow(struct scope *scope, const struct timeline *timeline)
{
	/* A comparison of calls has no baseline, and ends with them. */
	if (!scope_has_baseline(scope) && !scope->filter.slower_than)
		scope->is_comparing = false;
	/* Where there is nothing else to compare with, the last baseline stays. */
	if (scope->baseline_is_implied && timeline->points.count &&
	    memcmp(&scope->baseline_is_for, &scope->window.range, sizeof(scope->window.range)) != 0)
		error_free(imply_baseline(scope, timeline));
}

void comparison_stop(struct scope *scope)
{
	scope->is_comparing = false;
	if (scope->baseline_is_implied)
		forget_baseline(scope);
}
