#include "ui/waiting.h"

#include "collect/starvation.h"
#include "collect/waits.h"
#include "source/live.h"

#define WAKERS_LISTED 5
#define HARDLY_BUSY 0.2

struct error *cycle_waiting(struct scope *scope, struct message *message)
{
	enum event_unit unit = scope_event(scope)->unit;

	if (scope_is_sampling(scope) && !scope_session(scope)->wait_event) {
		TRY(waits_begin(live_collectors(scope_session(scope))));
		TRY(scope_update_events(scope));
		scope->window.is_frozen = false;
		tell(message, STYLE_PLAIN,
		     "sampling waits from now on; w again adds CPU time, and W shows idle threads");
	}
	if (!scope_has_unit(scope, UNIT_WAIT_NANOSECONDS))
		return error_new("this recording has no waits; record again with --off-cpu");
	if (unit == UNIT_WALL_NANOSECONDS ||
	    !scope_show_unit(scope, unit == UNIT_WAIT_NANOSECONDS ? UNIT_WALL_NANOSECONDS
								  : UNIT_WAIT_NANOSECONDS))
		scope->event = 0;
	return NULL;
}

void toggle_idle_threads(struct scope *scope, struct message *message)
{
	scope->filter.hides_idle = !scope->filter.hides_idle;
	tell(message, STYLE_PLAIN,
	     "threads that slept through the window while others ran are %s%s",
	     scope->filter.hides_idle ? "hidden" : "shown",
	     event_has_waits(scope_event(scope)) ? "" : "; w shows waits");
}

struct waker {
	char name[WAKER_NAME_SIZE];
	int32_t tid;
	uint64_t period;
};

typedef VECTOR(struct waker) waker_vector;

static int by_period(const void *a, const void *b)
{
	return COMPARE(((const struct waker *)b)->period, ((const struct waker *)a)->period);
}

static struct error *add_waker(waker_vector *wakers, const struct group *group, uint64_t period)
{
	struct waker found = { .tid = (int32_t)group->values[SORT_WAKER_TID].number,
			       .period = period };

	if (!strcmp(group->values[SORT_WAKER].text->text, NO_VALUE))
		return NULL;
	text_copy(found.name, sizeof(found.name), group->values[SORT_WAKER].text->text);
	vector_for_each(waker, wakers) {
		if (waker->tid == found.tid && !strcmp(waker->name, found.name)) {
			waker->period += period;
			return NULL;
		}
	}
	return vector_push(wakers, found);
}

static struct error *find_wakers(const struct line *line, waker_vector *wakers)
{
	AUTO(profile_deinit) struct profile profile = {};
	struct query query = line->profile->scan.query;
	uint64_t wanted = row_identity(line->profile, line_row(line), line->keys);

	query.keys = line->keys | WAKER_KEYS;
	TRY(profile_init(&profile, &query));
	vector_for_each(row, &profile.rows)
		if (row->self && row_identity(&profile, row, line->keys) == wanted)
			TRY(add_waker(wakers, row_group(&profile, row), row->self));
	vector_sort(wakers, by_period);
	return NULL;
}

static bool has_waits(const struct line *line)
{
	return line_row(line) && event_has_waits(line->profile->scan.query.event.event);
}

struct error *describe_waits(struct dialog *dialog, const struct line *line)
{
	AUTO_VECTOR waker_vector wakers = {};
	const char *label = "Waits for";

	if (!has_waits(line))
		return NULL;

	struct row_waits waits = wait_tally_of(&line->profile->waits, line->row);

	for (enum wait_kind kind = 0;
	     kind < WAIT_KINDS && line->keys == line->profile->scan.query.keys; kind++)
		if (waits.by_kind[kind])
			TRY(dialog_add(dialog, TAKE_OR(label, ""), "%s, %s", wait_kind_name(kind),
				       format_duration(waits.by_kind[kind]).text));
	TRY(find_wakers(line, &wakers));
	for (size_t i = 0; i < MIN(wakers.count, WAKERS_LISTED); i++) {
		const struct waker *waker = &wakers.items[i];

		TRY(dialog_add(dialog, i ? "" : "Woken by", "%s%s, after %s%s", waker->name,
			       waker->tid ? format_label(" (tid %d)", waker->tid).text : "",
			       format_duration(waker->period).text,
			       !i && waker->tid ? "; u goes there" : ""));
	}
	return NULL;
}

struct error *go_to_waker(struct scope *scope, struct message *message, const struct line *line)
{
	AUTO_VECTOR waker_vector wakers = {};

	if (!has_waits(line))
		return error_new("select a row of waits first; w shows them");
	TRY(find_wakers(line, &wakers));
	vector_for_each(waker, &wakers) {
		if (!waker->tid)
			continue;
		while (scope->filter.zooms.count)
			filter_zoom_out(&scope->filter);
		*scope->text_filter = '\0';
		scope_show_unit(scope, UNIT_WALL_NANOSECONDS);
		tell(message, STYLE_PLAIN,
		     "this thread ended most of those waits, and this is where its time went");
		return filter_zoom_in(&scope->filter, SORT_TID, waker->tid, waker->name);
	}
	return error_new(
		wakers.count ? "these waits were ended by interrupts: timers, disks or the network"
			     : "who ended these waits is not known, or they have not ended");
}

struct sentence waiting_hint(const struct scope *scope, const struct profile *profile)
{
	const struct session *session = scope_session(scope);
	const struct usage *usage = &profile->usage;

	if (!profile->is_counted || event_has_waits(scope_event(scope)) ||
	    !session->recording.counts_tasks || !usage_is_known(usage) ||
	    usage->duration < SECOND ||
	    !(scope_is_sampling(scope) || scope_has_unit(scope, UNIT_WAIT_NANOSECONDS)))
		return (struct sentence){};

	/* What is known of the threads is of the present only. */
	enum target_state state = scope_is_sampling(scope) && !scope->window.is_frozen
					  ? starvation_state(live_collectors(session))
					  : TARGET_STATE_UNKNOWN;

	if (state == TARGET_IS_STARVED)
		return format_sentence("the target is often kept from a CPU; w shows for how long");
	if (MAX(usage->busy, usage->counted_time / (double)usage->duration) >= HARDLY_BUSY)
		return (struct sentence){};
	if (state == TARGET_IS_BLOCKED)
		return format_sentence("the target is mostly blocked; w shows where it waits");
	return format_sentence("the target hardly runs; w shows what it waits for");
}
