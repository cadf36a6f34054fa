#include "query/standing.h"

/* Up to this many samples, moving a profile is quick enough to be done in one step. */
#define MOVABLE_SAMPLES 170000
/* A profile that is moved keeps the rows of all its past windows, so it is made anew after this. */
#define PROFILE_LIFE (30 * SECOND)
/* A refresh is followed by a rest of this many times its cost, within these bounds. */
#define REST_FACTOR 5
#define SHORTEST_REST (20 * MILLISECOND)
#define LONGEST_REST SECOND

struct standing_query {
	struct workspace *workspace;
	struct question question; /* its filter is the next */
	struct filter filter;
	struct filter other_calls; /* It is a copy of that, and shares what that owns. */
	struct answer answer;
	VECTOR(slice_vector) baseline_pins; /* for each session */

	/* The names that each part of the answer was begun with; see workspace_epoch(). */
	uint64_t profile_epoch, timeline_epoch;
	struct time_range first_range; /* that the profile had, before any move */
	bool timeline_is_due, has_failed;

	/* A refresh in progress. Meanwhile the answer's profile has let its slices go. */
	struct profile next;
	struct time_range next_range;
	uint64_t next_epoch;

	uint64_t worked_at, cost; /* of the last change or refresh */
};

static bool is_begun(const struct profile *profile)
{
	return profile->scan.query.sessions;
}

static bool ranges_match(struct time_range a, struct time_range b)
{
	return a.from == b.from && a.to == b.to;
}

static struct time_range history_of(const struct standing_query *standing)
{
	return sessions_range(standing->workspace->sessions.items,
			      standing->workspace->sessions.count);
}

static struct query query_for(const struct standing_query *standing, struct time_range range)
{
	const struct question *question = &standing->question;

	return (struct query){ .sessions = standing->workspace->sessions.items,
			       .session_count = standing->workspace->sessions.count,
			       .event = question->event,
			       .range = range,
			       .filter = &standing->filter,
			       .keys = question->keys,
			       .inlines = question->inlines,
			       .ends_in_calls = question->ends_in_calls,
			       .by_name = question->compares };
}

struct error *standing_new(struct workspace *workspace, struct standing_query **standing)
{
	TRY_ALLOC(*standing = calloc(1, sizeof(**standing)));
	(*standing)->workspace = workspace;
	return NULL;
}

static void drop_profile(struct standing_query *standing, struct profile *profile)
{
	standing->answer.serial += profile != &standing->next;
	profile_deinit(profile);
}

static void drop_timeline(struct standing_query *standing)
{
	timeline_deinit(&standing->answer.timeline);
	standing->timeline_is_due = true;
}

static void unpin_baseline(struct standing_query *standing)
{
	for (size_t i = 0; i < standing->baseline_pins.count; i++)
		history_unpin(&standing->workspace->sessions.items[i]->history,
			      &standing->baseline_pins.items[i]);
	vector_free(&standing->baseline_pins);
}

static struct error *pin_baseline(struct standing_query *standing)
{
	unpin_baseline(standing);
	vector_for_each(session, &standing->workspace->sessions) {
		TRY(vector_push(&standing->baseline_pins, (slice_vector){}));
		TRY(history_pin(&(*session)->history, standing->question.baseline,
				vector_last(&standing->baseline_pins)));
	}
	return NULL;
}

void standing_reset(struct standing_query *standing)
{
	profile_deinit(&standing->next);
	profile_deinit(&standing->answer.profile);
	profile_deinit(&standing->answer.baseline);
	timeline_deinit(&standing->answer.timeline);
	unpin_baseline(standing);
	filter_deinit(&standing->filter);
	*standing = (struct standing_query){ standing->workspace,
					     .answer.serial = standing->answer.serial + 1 };
}

void standing_free(struct standing_query *standing)
{
	if (standing)
		standing_reset(standing);
	free(standing);
}

const struct answer *standing_answer(const struct standing_query *standing)
{
	return &standing->answer;
}

/*
 * Call with the old window unpinned: one on all of the history would keep any from being evicted.
 */
static struct time_range current_range(const struct standing_query *standing)
{
	struct window window = standing->question.window;

	vector_for_each(session, &standing->workspace->sessions)
		if (!window.is_frozen)
			session_apply_budget(*session);
	window_follow(&window, history_of(standing));
	return window.range;
}

static bool compares_calls(const struct question *question)
{
	return question->compares && !time_range_length(question->baseline);
}

static struct error *begin_profile(struct standing_query *standing)
{
	struct answer *answer = &standing->answer;

	drop_profile(standing, &standing->next);
	drop_profile(standing, &answer->profile);
	if (standing->profile_epoch != workspace_epoch(standing->workspace) ||
	    compares_calls(&standing->question))
		drop_profile(standing, &answer->baseline);
	answer->range = standing->first_range = current_range(standing);
	standing->profile_epoch = workspace_epoch(standing->workspace);
	standing->timeline_is_due = true;
	standing->cost = 0;

	struct query query = query_for(standing, answer->range);

	return profile_begin(&answer->profile, &query);
}

/* A part of the answer that was half made when something failed cannot be finished. */
static struct error *give_up_on(struct standing_query *standing, struct error *error)
{
	if (!error)
		return NULL;
	drop_profile(standing, &standing->next);
	if (!standing->answer.profile.is_counted)
		drop_profile(standing, &standing->answer.profile);
	drop_profile(standing, &standing->answer.baseline);
	standing->has_failed = true;
	standing->worked_at = clock_now();
	standing->cost = LONGEST_REST;
	return error;
}

static bool timeline_goes_by_names(const struct question *question)
{
	return *question->text || question->filter->symbols.count ||
	       question->filter->hide_unresolved ||
	       (question->filter->folds_libraries && filter_looks_at_frames(question->filter));
}

static bool narrow_timeline_alike(const struct question *a, const struct question *b)
{
	if (strcmp(a->text, b->text) != 0 ||
	    (timeline_goes_by_names(a) && a->inlines != b->inlines))
		return false;
	return !*a->text ||
	       (a->text_keys == b->text_keys && a->text_in_callers == b->text_in_callers);
}

static bool keeps_range(const struct standing_query *standing, const struct window *window)
{
	const struct window *old = &standing->question.window;

	if (window->is_frozen)
		return ranges_match(window->range, standing->answer.range);
	return !old->is_frozen && window->live_length == old->live_length &&
	       window->counts_from_mark == old->counts_from_mark && window->mark == old->mark;
}

static struct error *ask(struct standing_query *standing, const struct question *wanted)
{
	struct question old = standing->question;
	struct answer *answer = &standing->answer;
	bool same_samples = old.filter && old.event.event == wanted->event.event &&
			    filters_match(old.filter, wanted->filter);
	bool same_rows =
		same_samples && old.keys == wanted->keys && old.inlines == wanted->inlines &&
		old.ends_in_calls == wanted->ends_in_calls && old.compares == wanted->compares;
	bool same_baseline = ranges_match(old.baseline, wanted->baseline);
	bool same_profile = same_rows && keeps_range(standing, &wanted->window);

	/* Without its slices, a profile can neither be frozen nor get more detail. */
	if (!answer->profile.scan.is_pinned &&
	    (wanted->window.is_frozen != old.window.is_frozen || wanted->detail > old.detail))
		same_profile = false;
	if (!same_samples || !narrow_timeline_alike(&old, wanted))
		drop_timeline(standing);
	if (!same_rows || !same_baseline)
		drop_profile(standing, &answer->baseline);
	if (!same_profile) {
		drop_profile(standing, &standing->next);
		drop_profile(standing, &answer->profile);
	}
	if (!same_profile || !same_baseline || wanted->detail > old.detail)
		standing->has_failed = false;
	standing->question = *wanted;
	standing->question.filter = NULL;
	if (!same_samples) {
		filter_deinit(&standing->filter);
		TRY(filter_copy(&standing->filter, wanted->filter));
	}
	standing->question.filter = &standing->filter;
	if (!same_baseline)
		TRY(pin_baseline(standing));
	return same_profile ? NULL : begin_profile(standing);
}

struct error *standing_ask(struct standing_query *standing, const struct question *question)
{
	return give_up_on(standing, ask(standing, question));
}

static bool has_detail(const struct profile *profile, enum detail detail)
{
	if (detail == DETAIL_CALLS)
		return profile_has_calls(profile);
	return detail == DETAIL_TOTALS ? profile->has_totals : profile->is_counted;
}

static struct error *advance(struct profile *profile, enum detail detail, uint64_t deadline)
{
	return profile->is_counted && !has_detail(profile, detail)
		       ? profile_advance_calls(profile, deadline)
		       : profile_advance(profile, deadline);
}

/* A comparison has no use for the baseline's totals. */
static enum detail baseline_detail(const struct question *question)
{
	return question->detail == DETAIL_CALLS ? DETAIL_CALLS : DETAIL_SELF;
}

bool standing_has_answer(const struct standing_query *standing)
{
	const struct question *question = &standing->question;

	return has_detail(&standing->answer.profile, question->detail) &&
	       (!question->compares ||
		has_detail(&standing->answer.baseline, baseline_detail(question)));
}

bool standing_has_timeline(const struct standing_query *standing)
{
	return !standing->timeline_is_due || standing->answer.timeline.range.to;
}

bool standing_is_busy(const struct standing_query *standing)
{
	if (!standing->question.filter || standing->has_failed)
		return false;
	return is_begun(&standing->next) || standing->timeline_is_due ||
	       !standing_has_answer(standing);
}

static struct error *update_timeline(struct standing_query *standing)
{
	const struct question *question = &standing->question;
	struct query query = query_for(standing, ALL_TIME);
	uint64_t epoch = workspace_epoch(standing->workspace);

	if (timeline_goes_by_names(question) && standing->timeline_epoch != epoch)
		drop_timeline(standing);
	query.text = *question->text ? question->text : NULL;
	query.keys = question->text_keys;
	query.text_in_callers = question->text_in_callers;
	standing->timeline_epoch = epoch;

	struct error *error = timeline_update(&standing->answer.timeline, &query);

	standing->timeline_is_due = false;
	if (error)
		drop_timeline(standing);
	return error;
}

static struct error *advance_answer(struct standing_query *standing, struct profile *profile,
				    enum detail detail, uint64_t deadline)
{
	bool was_counted = profile->is_counted;
	const struct row *rows = profile->rows.items;
	struct error *error = advance(profile, detail, deadline);

	if (profile->is_counted != was_counted || has_detail(profile, detail) ||
	    profile->rows.items != rows)
		standing->answer.serial++;
	return error;
}

static struct error *advance_baseline(struct standing_query *standing, uint64_t deadline)
{
	struct profile *baseline = &standing->answer.baseline;
	struct query query = query_for(standing, standing->question.baseline);

	if (compares_calls(&standing->question)) {
		standing->other_calls = standing->filter;
		standing->other_calls.is_of_other_calls = true;
		query.filter = &standing->other_calls;
		query.range = standing->answer.range;
	}
	if (!is_begun(baseline))
		TRY(profile_begin(baseline, &query));
	return advance_answer(standing, baseline, baseline_detail(&standing->question), deadline);
}

static struct error *advance_refresh(struct standing_query *standing, uint64_t deadline)
{
	struct answer *answer = &standing->answer;

	/* A profile that is counted as a move can be moved along cheaply by the next refresh. */
	if (!standing->next.is_counted && standing->question.detail == DETAIL_TOTALS &&
	    scan_size(&standing->next.scan) <= MOVABLE_SAMPLES)
		TRY(profile_move(&standing->next, standing->next_range, true));
	else
		TRY(advance(&standing->next, standing->question.detail, deadline));
	if (!has_detail(&standing->next, standing->question.detail))
		return NULL;
	drop_profile(standing, &answer->profile);
	answer->profile = standing->next;
	answer->range = standing->first_range = standing->next_range;
	standing->next = (struct profile){};
	standing->timeline_is_due = true;
	if (standing->profile_epoch != standing->next_epoch)
		drop_profile(standing, &answer->baseline);
	standing->profile_epoch = standing->next_epoch;
	return NULL;
}

static struct error *take_step(struct standing_query *standing, uint64_t deadline)
{
	struct profile *profile = &standing->answer.profile;

	if (is_begun(&standing->next))
		return advance_refresh(standing, deadline);
	if (profile->is_counted && standing->timeline_is_due)
		return update_timeline(standing);
	if (!has_detail(profile, standing->question.detail))
		return advance_answer(standing, profile, standing->question.detail, deadline);
	return advance_baseline(standing, deadline);
}

struct error *standing_step(struct standing_query *standing, uint64_t deadline)
{
	uint64_t now = clock_now();

	while (standing_is_busy(standing)) {
		uint64_t began = now;

		TRY(give_up_on(standing, take_step(standing, deadline)));
		standing->worked_at = now = clock_now();
		standing->cost += now - began;
		if (now >= deadline)
			break;
	}
	return NULL;
}

uint64_t standing_refresh_time(const struct standing_query *standing, uint64_t interval,
			       bool awaited)
{
	const struct answer *answer = &standing->answer;
	uint64_t rested = standing->worked_at +
			  CLAMP(standing->cost * REST_FACTOR, SHORTEST_REST, LONGEST_REST);
	uint64_t shown = answer->timeline.range.to, end = history_of(standing).to;
	bool is_growing = session_is_growing(standing->workspace->sessions.items[0]);
	/* At first there is nothing to keep steady, and every reason to show something. */
	bool has_little = !answer->profile.samples || shown <= SLICE_LENGTH;
	bool is_starting = has_little && end <= SECOND;

	if (standing_is_busy(standing))
		return UINT64_MAX;
	if (standing->has_failed || end / interval != shown / interval ||
	    (end != shown && (is_starting || !is_growing)))
		return rested;
	if (workspace_epoch(standing->workspace) == standing->profile_epoch)
		return UINT64_MAX;
	if (awaited || answer->profile.scan.is_pending || answer->baseline.scan.is_pending)
		return rested;
	/* The next samples will bring a refresh anyway. */
	if (!standing->question.window.is_frozen && is_growing)
		return UINT64_MAX;
	return MAX(rested, standing->worked_at + interval);
}

/* A move keeps all that the profile has met, so it must not outlast that in the history. */
static bool can_move(const struct standing_query *standing)
{
	const struct profile *profile = &standing->answer.profile;
	struct time_range history = history_of(standing);

	return profile->is_counted && !profile->scan.is_pending && !standing->filter.blame &&
	       scan_size(&profile->scan) <= MOVABLE_SAMPLES &&
	       history.from <= standing->first_range.from &&
	       history.to < standing->first_range.to + PROFILE_LIFE;
}

static struct error *move_profile(struct standing_query *standing)
{
	struct answer *answer = &standing->answer;

	scan_unpin(&answer->profile.scan);
	answer->range = current_range(standing);
	answer->serial++;
	TRY(profile_move(&answer->profile, answer->range,
			 standing->question.detail == DETAIL_TOTALS));
	return standing->question.detail == DETAIL_CALLS ? profile_add_calls(&answer->profile)
							 : NULL;
}

static struct error *refresh(struct standing_query *standing)
{
	struct answer *answer = &standing->answer;
	uint64_t epoch = workspace_epoch(standing->workspace);

	if (!standing_has_answer(standing) || !answer->profile.scan.is_pinned)
		return begin_profile(standing);
	if (epoch == standing->profile_epoch && standing->question.window.is_frozen)
		return NULL;
	if (compares_calls(&standing->question))
		drop_profile(standing, &answer->baseline);
	if (epoch == standing->profile_epoch && can_move(standing))
		return move_profile(standing);
	if (!standing->question.window.is_frozen)
		scan_unpin(&answer->profile.scan);
	standing->next_range = current_range(standing);
	standing->next_epoch = epoch;

	struct query query = query_for(standing, standing->next_range);

	return profile_begin(&standing->next, &query);
}

struct error *standing_refresh(struct standing_query *standing)
{
	uint64_t began = clock_now();

	if (!standing->question.filter || standing_is_busy(standing))
		return NULL;
	standing->has_failed = false;
	standing->timeline_is_due = true;
	TRY(give_up_on(standing, refresh(standing)));
	standing->cost = clock_now() - began;
	return NULL;
}
