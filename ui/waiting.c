#include "ui/waiting.h"

#include <math.h>

#include "collect/starvation.h"
#include "collect/waits.h"
#include "query/blame/causes.h"
#include "source/live.h"

#define PARTS_LISTED 5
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
	tell(message, STYLE_PLAIN, "threads that are waiting for work are %s%s",
	     scope->filter.hides_idle ? "folded into one line" : "shown",
	     event_has_waits(scope_event(scope)) ? "" : "; w shows waits");
}

static bool has_waits(const struct line *line)
{
	return line_row(line) && event_has_waits(line->profile->scan.query.event.event);
}

/* So much of a line has one value of some key. */
struct part {
	const char *text;
	int32_t tid;
	uint64_t period;
};

static int by_period(const void *a, const void *b)
{
	return COMPARE(((const struct part *)b)->period, ((const struct part *)a)->period);
}

/* Lists the values of @key that the line's waits have, the weightiest first. */
static struct error *describe_parts(struct dialog *dialog, const struct line *line,
				    enum sort_key key, const char *label)
{
	AUTO(profile_deinit) struct profile profile = {};
	AUTO_VECTOR VECTOR(struct part) parts = {};
	struct query query = line->profile->scan.query;
	uint64_t wanted = row_identity(line->profile, line_row(line), line->keys);

	query.keys = line->keys | (key == SORT_WAKER ? WAKER_KEYS : KEY_BIT(key));
	TRY(profile_init(&profile, &query));
	vector_for_each(row, &profile.rows) {
		const union key_value *values = row_group(&profile, row)->values;

		if (row->self && row_identity(&profile, row, line->keys) == wanted &&
		    strcmp(values[key].text->text, NO_VALUE) != 0)
			TRY(vector_push(&parts,
					(struct part){ values[key].text->text,
						       (int32_t)values[SORT_WAKER_TID].number,
						       row->self }));
	}
	vector_sort(&parts, by_period);
	for (size_t i = 0; i < MIN(parts.count, PARTS_LISTED); i++) {
		const struct part *part = &parts.items[i];

		TRY(dialog_add(dialog, i ? "" : label, "%s%s, %s %s", part->text,
			       part->tid ? format_label(" (tid %d)", part->tid).text : "",
			       key == SORT_WAKER ? "after" : "for",
			       format_duration(part->period).text));
	}
	if (parts.count <= PARTS_LISTED)
		return NULL;
	return dialog_add(dialog, "", "and %zu more; F6 sorts by %s", parts.count - PARTS_LISTED,
			  sort_key_name(key));
}

struct error *describe_waits(struct dialog *dialog, const struct line *line)
{
	const char *label = "Waits for";

	if (!has_waits(line))
		return NULL;

	const struct query *query = &line->profile->scan.query;
	struct row_waits waits = wait_tally_of(&line->profile->waits, line->row);

	for (enum wait_kind kind = 0;
	     kind < WAIT_KINDS && line->keys == query->keys && !(line->keys & KEY_BIT(SORT_WAIT));
	     kind++)
		if (waits.by_kind[kind])
			TRY(dialog_add(dialog, TAKE_OR(label, ""), "%s, %s", wait_kind_name(kind),
				       format_duration(waits.by_kind[kind]).text));
	TRY(describe_parts(dialog, line, SORT_RESOURCE, "On"));
	if (query_is_of_causes(query))
		return describe_parts(dialog, line, SORT_CHAIN, "Chain");
	TRY(describe_parts(dialog, line, SORT_WAKER, "Woken by"));
	return waits.by_kind[WAIT_KINDS]
		       ? NULL
		       : dialog_add(dialog, "Cause", "u follows these waits to it");
}

static enum note note_of(const struct line *line)
{
	const struct site *site = line_row(line) ? row_site(line->profile, line_row(line)) : NULL;

	return site && site->frame->kind == FRAME_NOTE ? site->frame->version : NO_NOTE;
}

const struct line *waiting_line_of(const struct view *view)
{
	const struct line *line = view_selection(view), *caller = line;

	if (note_of(line) != NOTE_SYSTEM_CALL)
		return line;
	while (caller > view->lines.items && caller->depth >= line->depth)
		caller--;
	return caller;
}

struct error *check_cause_is_sampled(const struct line *line)
{
	if (note_of(line) != NOTE_OUTSIDE && note_of(line) != NOTE_OTHER_NAMESPACE)
		return NULL;
	return error_new("this thread is not sampled: %s", chain_of_line(line).text);
}

struct sentence chain_of_line(const struct line *line)
{
	if (!has_waits(line) || line->keys != line->profile->scan.query.keys)
		return (struct sentence){};

	struct leading_text chain = wait_tally_of(&line->profile->waits, line->row).chain;

	if (!chain.text)
		return (struct sentence){};
	if (chain.period == line_row(line)->self)
		return format_sentence("%s", chain.text);
	return format_sentence("%.0f%% by %s", floor(percent(chain.period, line_row(line)->self)),
			       chain.text);
}

struct sentence waiting_hint(const struct scope *scope, const struct profile *profile)
{
	const struct session *session = scope_session(scope);
	const struct usage *usage = &profile->usage;

	if (!profile->is_counted || event_has_spans(scope_event(scope)) ||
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
