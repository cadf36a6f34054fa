#include "ui/detours.h"

void detours_deinit(struct detours *detours)
{
	vector_for_each(step, &detours->steps)
		filter_deinit(&step->filter);
	vector_free(&detours->steps);
}

/* How stacks are shown goes along, but nothing that chooses among the samples. */
static void copy_display_options(struct filter *to, const struct filter *from)
{
	to->hides_idle = from->hides_idle;
	to->folds_kernel = from->folds_kernel;
	to->folds_libraries = from->folds_libraries;
	to->is_native = from->is_native;
}

/* It takes over @filter, unless it fails. */
static struct error *take_step(struct detours *detours, struct filter *filter, enum event_unit unit)
{
	struct scope *scope = detours->scope;

	TRY(vector_push(&detours->steps,
			(struct detour){ .filter = scope->filter,
					 .event = scope->event,
					 .zooms_under_filter = scope->zooms_under_filter,
					 .tab = *detours->tab,
					 .zooms = filter->zooms.count }));

	struct detour *step = vector_last(&detours->steps);

	memcpy(step->text_filter, scope->text_filter, sizeof(step->text_filter));
	for (enum view_id tab = 0; tab < TAB_COUNT; tab++) {
		struct view *view = detours->views[tab];

		step->places[tab].chosen = TAKE_OR(view->chosen, 0);
		step->places[tab].selected = TAKE_OR(view->selected, 0);
		step->places[tab].top = TAKE_OR(view->top, 0);
	}
	scope->filter = TAKE_OR(*filter, (struct filter){});
	*scope->text_filter = '\0';
	*detours->tab = VIEW_TOP;
	if (!scope_show_unit(scope, unit))
		scope_show_unit(scope, UNIT_WAIT_NANOSECONDS);
	return NULL;
}

struct error *go_to_causes(struct detours *detours, const struct line *line)
{
	const struct row *row = line_row(line);
	AUTO(filter_deinit) struct filter filter = {};
	AUTO_BUFFER struct buffer caption = {};

	if (detours->scope->filter.blame)
		return error_new("these are the causes; Enter goes to the thread, and Esc back");
	if (!row || !event_has_waits(line->profile->scan.query.event.event))
		return error_new("select a row of waits first; w shows them");

	const struct row_waits waits = wait_tally_of(&line->profile->waits, line->row);
	bool is_whole_row = line->keys == line->profile->scan.query.keys;

	if (is_whole_row && line->keys & KEY_BIT(SORT_WAIT) && waits.by_kind[WAIT_KINDS])
		return error_new("this row is running, not waiting");
	if (line->keys & FRAME_KEYS || is_whole_row || row->site == NO_SITE)
		row_caption(line->profile, row, &caption);
	else
		buffer_puts(&caption,
			    comm_process_name(
				    row_group(line->profile, row)->values[SORT_COMM_SPAN].comm)
				    ->text);

	struct blamed_waits blame = { .waiters = detours->scope->filter,
				      .name = (char *)buffer_text(&caption),
				      .keys = line->keys,
				      .identity = row_identity(line->profile, row, line->keys),
				      .includes_callees = *detours->tab == VIEW_TREE ||
							  *detours->tab == VIEW_FLAME ||
							  !row->samples };

	TRY(buffer_check(&caption));
	copy_display_options(&filter, &detours->scope->filter);
	TRY(filter_set_blame(&filter, &blame));
	return take_step(detours, &filter, UNIT_WAIT_NANOSECONDS);
}

struct error *go_to_thread(struct detours *detours, const struct zoom *thread)
{
	AUTO(filter_deinit) struct filter filter = {};

	copy_display_options(&filter, &detours->scope->filter);
	/* What a holder does can look just like having no work. */
	filter.hides_idle = false;
	TRY(filter_zoom_in(&filter, SORT_TID, thread->id, thread->name));
	return take_step(detours, &filter, UNIT_WALL_NANOSECONDS);
}

struct error *go_to_slow_calls(struct detours *detours, uint64_t threshold)
{
	AUTO(filter_deinit) struct filter filter = {};

	TRY(filter_copy(&filter, filter_before_blame(&detours->scope->filter)));
	filter.slower_than = threshold;
	return take_step(detours, &filter, UNIT_WALL_NANOSECONDS);
}

struct error *go_to_call(struct detours *detours, const struct timed_call *call)
{
	/* This leaves out the other goroutines that ran meanwhile, and lets no wait pass as idle.
	 */
	AUTO(filter_deinit) struct filter filter = { .slower_than = MAX(call->length - 1, 1) };
	const struct thread *thread = call->comm->thread;
	struct scope *scope = detours->scope;

	copy_display_options(&filter, &scope->filter);
	if (call->shares_threads)
		TRY(filter_zoom_in(&filter, SORT_PID, thread->process->pid,
				   comm_process_name(call->comm)->text));
	else
		TRY(filter_zoom_in(&filter, SORT_TID, thread->tid, call->comm->name->text));
	TRY(take_step(detours, &filter, UNIT_WALL_NANOSECONDS));
	vector_last(&detours->steps)->has_moved_window = true;
	vector_last(&detours->steps)->window = scope->window;
	window_freeze_on(&scope->window, call->range, scope_history(scope));
	return NULL;
}

static void undo_step(struct detours *detours)
{
	struct scope *scope = detours->scope;
	const struct detour *step = &detours->steps.items[--detours->steps.count];

	filter_deinit(&scope->filter);
	scope->filter = step->filter;
	scope->event = step->event < scope->events.count ? step->event : 0;
	scope->zooms_under_filter = step->zooms_under_filter;
	memcpy(scope->text_filter, step->text_filter, sizeof(scope->text_filter));
	*detours->tab = step->tab;
	if (step->has_moved_window)
		scope->window = step->window;
	for (enum view_id tab = 0; tab < TAB_COUNT; tab++) {
		detours->views[tab]->chosen = step->places[tab].chosen;
		detours->views[tab]->selected = step->places[tab].selected;
		detours->views[tab]->top = step->places[tab].top;
	}
}

void leave_causes(struct detours *detours)
{
	struct filter *filter = &detours->scope->filter;

	if (!filter->blame)
		return;
	if (detours->steps.count) {
		undo_step(detours);
		return;
	}

	/* It has begun with --blame, so there was no view before. */
	struct filter waiters = TAKE_OR(filter->blame->waiters, (struct filter){});

	copy_display_options(&waiters, filter);
	filter_deinit(filter);
	*filter = waiters;
}

void leave_slow_calls(struct detours *detours)
{
	struct filter *filter = &detours->scope->filter;

	while (detours->steps.count && filter_before_blame(filter)->slower_than)
		undo_step(detours);
	leave_causes(detours);
	filter->slower_than = 0;
}

bool go_back(struct detours *detours)
{
	const struct scope *scope = detours->scope;
	size_t zooms = detours->steps.count ? vector_last(&detours->steps)->zooms : 0;

	if (*scope->text_filter || scope->filter.zooms.count > zooms || scope_compares_calls(scope))
		return false;
	if (detours->steps.count)
		undo_step(detours);
	else if (scope->filter.blame)
		leave_causes(detours);
	else
		return false;
	return true;
}
