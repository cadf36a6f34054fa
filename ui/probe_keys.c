#include "ui/probe_keys.h"

#include "ui/growth.h"
#include "ui/views/calls.h"

static struct error *try_probes_in(void *context, const struct zoom *subject)
{
	return probe_menu_try(&((struct app *)context)->probe_menu, subject->id);
}

static void remove_probes(struct app *app, enum probe_purpose purpose)
{
	scope_remove_probes(&app->scope, purpose, "they have been removed");
	tell(&app->message, STYLE_PLAIN,
	     "the probes are removed, and what they saw stays; e goes to another event");
}

struct error *offer_heap(struct app *app)
{
	if (!scope_is_sampling(&app->scope))
		return error_new("this recording has no blocks; record again with --heap");
	if (!line_row(view_selection(front_view(app))))
		return error_new(
			"select a row first; R then offers to probe the allocator of its process");
	probe_menu_choose_heap(&app->probe_menu);
	return with_selected(app, SORT_PID, try_probes_in);
}

struct error *cycle_memory(struct app *app)
{
	struct scope *scope = &app->scope;
	enum event_unit unit = scope_event(scope)->unit;
	bool has_blocks = scope_is_sampling(scope) ? scope_has_probes(scope, FOR_HEAP)
						   : scope_has_unit(scope, UNIT_HEAP_BYTES);

	leave_causes(&app->detours);
	if (unit == UNIT_HEAP_BYTES && scope_has_probes(scope, FOR_HEAP))
		remove_probes(app, FOR_HEAP);
	else if (unit == UNIT_HEAP_BYTES)
		scope->event = 0;
	else if (unit != UNIT_RESIDENT_BYTES)
		return show_memory(scope, &app->message);
	else if (!has_blocks || !scope_show_unit(scope, UNIT_HEAP_BYTES))
		return offer_heap(app);
	return NULL;
}

struct error *time_calls(struct app *app)
{
	struct scope *scope = &app->scope;

	if (app->front == VIEW_CALLS && scope_has_probes(scope, FOR_CALLS)) {
		remove_probes(app, FOR_CALLS);
		return NULL;
	}
	if (scope_is_sampling(scope) && session_is_live(scope_session(scope))) {
		TRY(probe_menu_choose_function(&app->probe_menu, view_selection(front_view(app))));
		return with_selected(app, SORT_PID, try_probes_in);
	}
	if (!scope_show_unit(scope, UNIT_CALL_NANOSECONDS))
		return error_new("this recording has no timed calls; record again with --calls");
	app->tab = VIEW_TOP;
	return NULL;
}

struct error *toggle_slow_calls(struct app *app)
{
	struct scope *scope = &app->scope;

	if (app->front == VIEW_CALLS && calls_view_threshold(front_view(app)))
		return go_to_slow_calls(&app->detours, calls_view_threshold(front_view(app)));
	if (filter_before_blame(&scope->filter)->slower_than) {
		leave_slow_calls(&app->detours);
		return NULL;
	}
	if (app->front == VIEW_CALLS || !scope_show_unit(scope, UNIT_CALL_NANOSECONDS))
		return error_new("no calls have been timed; l times those of a row's function");
	app->tab = VIEW_TOP;
	tell(&app->message, STYLE_PLAIN,
	     "select the length from which a call is slow, and press Z again");
	return NULL;
}
