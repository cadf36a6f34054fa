#include "ui/detours.h"

#include "ui/views/annotate.h"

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
	for (enum view_id tab = 0; tab < VIEW_COUNT; tab++) {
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

/* Makes this a part of the step that has just been taken. */
static void move_window(struct detours *detours, struct time_range range)
{
	struct detour *step = vector_last(&detours->steps);
	struct scope *scope = detours->scope;

	step->has_moved_window = true;
	step->window = scope->window;
	step->baseline = scope->baseline;
	step->baseline_is_for = scope->baseline_is_for;
	step->baseline_is_implied = scope->baseline_is_implied;
	step->is_comparing = scope->is_comparing;
	step->strip = scope->strip;
	window_freeze_on(&scope->window, range, scope_history(scope));
}

static void restore_window(struct scope *scope, const struct detour *step)
{
	scope->window = step->window;
	scope->baseline = step->baseline;
	scope->baseline_is_for = step->baseline_is_for;
	scope->baseline_is_implied = step->baseline_is_implied;
	scope->is_comparing = step->is_comparing;
	scope->strip = step->strip;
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
	move_window(detours, call->range);
	return NULL;
}

/* A finding is about the tasks that were in view, whatever else was hidden. */
static struct error *filter_for(const struct evidence *evidence, const struct filter *in_view,
				struct filter *filter)
{
	const struct filter *chosen = filter_before_blame(in_view);
	struct filter tasks = { .zooms = chosen->zooms,
				.pids = chosen->pids,
				.tids = chosen->tids,
				.comms = chosen->comms };
	bool needs_zoom = evidence->pid;

	copy_display_options(&tasks, in_view);
	TRY(filter_copy(filter, &tasks));
	vector_for_each(zoom, &filter->zooms)
		needs_zoom &= zoom->key != SORT_PID && zoom->key != SORT_TID;
	if (needs_zoom)
		TRY(filter_zoom_in(filter, SORT_PID, evidence->pid, evidence->process));
	if (evidence->view != SHOWS_CAUSES)
		return NULL;

	AUTO(filter_deinit) struct filter waiters = TAKE_OR(*filter, (struct filter){});

	copy_display_options(filter, in_view);
	return filter_set_blame(filter, &(struct blamed_waits){ .waiters = waiters,
								.name = evidence->waiter,
								.includes_callees = true });
}

static enum event_unit unit_of(enum evidence_view view, const struct session *session)
{
	uint32_t cpu_event = cpu_event_of(session);

	switch (view) {
	case SHOWS_WAITS:
	case SHOWS_CAUSES:
		return UNIT_WAIT_NANOSECONDS;
	case SHOWS_PAGES:
		return UNIT_RESIDENT_BYTES;
	case SHOWS_BLOCKS:
		return UNIT_HEAP_BYTES;
	default:
		return session->recording.events.items[cpu_event == UINT32_MAX ? 0 : cpu_event]
			.unit;
	}
}

struct error *go_to_evidence(struct detours *detours, const struct evidence *evidence)
{
	AUTO(filter_deinit) struct filter filter = {};
	struct scope *scope = detours->scope;

	TRY(filter_for(evidence, &scope->filter, &filter));
	annotate_view_close(detours->views[VIEW_ANNOTATE]);
	TRY(take_step(detours, &filter, unit_of(evidence->view, scope_session(scope))));
	move_window(detours, evidence->range);
	scope->strip = evidence->view == SHOWS_SIZES ? STRIP_OF_MEMORY : STRIP_OF_VIEW;
	scope->is_comparing = evidence->view == SHOWS_DIFF;
	if (scope->is_comparing || scope->baseline_is_implied)
		scope->baseline = scope->is_comparing ? evidence->baseline : (struct time_range){};
	scope->baseline_is_implied = false;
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
		restore_window(scope, step);
	for (enum view_id tab = 0; tab < VIEW_COUNT; tab++) {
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
