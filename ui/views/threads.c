#include "ui/views/threads.h"
#include "ui/subject.h"

#include "base/shorten.h"
#include "ui/columns.h"
#include "ui/views/task_groups.h"
#include "ui/views/thread_lines.h"

#define MEMORY_WIDTH 9
#define NARROWEST_COMMAND 18
#define WIDE_SCREEN 110
#define NOTABLE_GROWTH MIB

static int memory_width(const struct view *view)
{
	return threads_of(view)->has_memory &&
			       (!threads_of(view)->states.count || COLS >= WIDE_SCREEN)
		       ? MEMORY_WIDTH
		       : 0;
}

static int states_width(const struct view *view)
{
	return threads_of(view)->states.count ? STATE_CELLS + 2 : 0;
}

static void draw_heading(struct view *view, struct pen *pen)
{
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Self");
	pen_cell(pen, STYLE_HEADING, threads_of(view)->has_families ? SHARE_WIDTH : 0, ALIGN_RIGHT,
		 "Tree");
	pen_cell(pen, STYLE_HEADING, cpus_width(view->scope), ALIGN_RIGHT,
		 cpus_heading(view->scope));
	pen_cell(pen, STYLE_HEADING, memory_width(view), ALIGN_RIGHT, "Memory");
	pen_cell(pen, STYLE_HEADING, states_width(view), ALIGN_LEFT, "  R q D L s p");
	pen_write(pen, STYLE_HEADING, "  Process, thread, comm, symbol");
}

/* Each part has the letter of the state that the thread was in the most. */
static void draw_states(const struct view *view, const struct thread_item *item, struct pen *pen)
{
	static const struct {
		const char *letter;
		enum style style;
	} marks[FINE_STATES] = {
		[STATE_RUNNING] = { "R", STYLE_LIVE },
		[STATE_RUNNABLE] = { "q", STYLE_WARNING },
		[STATE_SLEEPING] = { ".", STYLE_DIM },
		[STATE_DISK] = { "D", STYLE_ERROR },
		[SLEEPS_ON_LOCK] = { "L", STYLE_ERROR },
		[SLEEPS_ON_TIMER] = { "s", STYLE_DIM },
		[SLEEPS_ON_INPUT] = { "p", STYLE_ACCENT },
	};
	const struct table *all = &threads_of(view)->states;
	uint32_t number = item->thread ? table_find(all, &item->thread) : TABLE_ABSENT;
	int end = pen->x + states_width(view);

	for (size_t cell = 0; number != TABLE_ABSENT && cell < STATE_CELLS; cell++) {
		const float *parts =
			((const struct thread_states *)table_at(all, number))->cells[cell];
		unsigned most = STATE_RUNNING;

		for (unsigned state = 0; state < FINE_STATES; state++)
			most = parts[state] > parts[most] ? state : most;
		pen_fill(pen, STYLE_PLAIN, end - STATE_CELLS);
		pen_write(pen, marks[most].style, parts[most] > 0 ? marks[most].letter : " ");
	}
	pen_fill(pen, STYLE_PLAIN, end);
}

static void draw_timeframe(const struct view *view, const struct thread_item *item, struct pen *pen)
{
	const struct history *history = &scope_session(view->scope)->history;
	struct label from =
		item->start > history_time_at(history, 0)
			? scope_time_label(view->scope, history_offset_of(history, item->start),
					   true)
			: format_label("the start");
	struct label to =
		item->end != STILL_RUNNING
			? scope_time_label(view->scope, history_offset_of(history, item->end), true)
			: format_label(scope_is_sampling(view->scope) ? "now" : "the end");

	/* Each file has a clock of its own. */
	if (!scope_has_several_files(view->scope))
		pen_printf(pen, STYLE_DIM, "  from %s to %s", from.text, to.text);
	pen_write(pen, STYLE_ACCENT, item->from_exec ? "  exec" : "");
}

/* Or "". */
static const char *value_of(const struct line *line, enum sort_key key)
{
	const char *text =
		line_row(line) ? row_group(line->profile, line_row(line))->values[key].text->text
			       : "";

	return strcmp(text, NO_VALUE) ? text : "";
}

static void draw_process(const struct line *line, const struct thread_item *item, struct pen *pen)
{
	pen_write(pen, line->self ? STYLE_BOLD : STYLE_PLAIN, item->name);
	pen_printf(pen, STYLE_DIM, "  pid %d", item->id);
	if (item->memory.before && item->memory.after >= item->memory.before + NOTABLE_GROWTH)
		pen_printf(pen, STYLE_WARNING, "  +%s",
			   format_size(item->memory.after - item->memory.before).text);
	if (COLS >= WIDE_SCREEN && *value_of(line, SORT_USER))
		pen_printf(pen, STYLE_DIM, "  %s", value_of(line, SORT_USER));
	if (COLS >= WIDE_SCREEN && *value_of(line, SORT_CONTAINER))
		pen_printf(pen, STYLE_ACCENT, "  %s", value_of(line, SORT_CONTAINER));
	pen_write(pen, STYLE_PLAIN, "  ");
	pen_cell(pen, STYLE_PLAIN, pen_room(pen), ALIGN_COMMAND,
		 command_beyond_name(value_of(line, SORT_CMDLINE), item->name));
}

static struct label count_members(const struct line *line, const struct group_item *group)
{
	return format_label("%s %s%s", format_count(group->members).text,
			    group->has_exited ? "exited " : "",
			    line->kind == LEVEL_PROCESS ? "processes" : "threads");
}

static void draw_group(const struct view *view, const struct line *line,
		       const struct thread_item *item, struct pen *pen)
{
	const struct group_item *group = &item->group;
	const char *command =
		group->cmdline ? command_beyond_name(group->cmdline->text, group->example.text)
			       : "";
	struct label loads =
		format_label(", %.2f-%.2f%% each", percent(group->lightest, view->profile->period),
			     percent(group->heaviest, view->profile->period));

	if (*item->name)
		pen_printf(pen, line->kind == LEVEL_PROCESS ? STYLE_BOLD : STYLE_PLAIN, "%s  ",
			   item->name);
	pen_write(pen, STYLE_ACCENT, count_members(line, group).text);
	if (group->most_growth >= NOTABLE_GROWTH)
		pen_printf(pen, STYLE_WARNING, ", up to +%s", format_size(group->most_growth).text);
	if (!*item->name)
		pen_printf(pen, STYLE_DIM, ", such as %s", group->example.text);
	if (pen_measure(pen, loads.text) <= pen_room(pen))
		pen_write(pen, STYLE_DIM, loads.text);
	if (!*item->name || !*command || pen_room(pen) < NARROWEST_COMMAND)
		return;
	pen_write(pen, STYLE_DIM, group->commands_vary ? "  such as " : "  ");
	pen_cell(pen, STYLE_PLAIN, pen_room(pen), ALIGN_COMMAND, command);
}

static void draw_line(struct view *view, const struct line *line, struct pen *pen)
{
	const struct thread_item *item = &threads_of(view)->items.items[line->item];

	draw_share(pen, line->self, view->profile->period);
	if (threads_of(view)->has_families && line->kind == LEVEL_PROCESS)
		draw_total(pen, line->total, view->profile->period);
	pen_fill(pen, STYLE_PLAIN, (1 + threads_of(view)->has_families) * SHARE_WIDTH);
	draw_cpus(pen, cpus_width(view->scope), &view->profile->usage, line->self);
	pen_cell(pen, STYLE_PLAIN, memory_width(view), ALIGN_RIGHT,
		 item->memory.after ? format_size(item->memory.after).text : "");
	draw_states(view, item, pen);
	pen_write(pen, STYLE_PLAIN, "  ");
	view_draw_branch(line, pen);
	if (item->group.members) {
		draw_group(view, line, item, pen);
	} else if (line->kind == LEVEL_SYMBOL) {
		draw_caption(line, pen);
	} else if (line->kind == LEVEL_PROCESS) {
		draw_process(line, item, pen);
	} else if (line->kind == LEVEL_TITLE) {
		pen_cell(pen, STYLE_PLAIN, pen_room(pen), ALIGN_COMMAND,
			 value_of(line, SORT_CMDLINE));
	} else {
		pen_write(pen, STYLE_PLAIN, item->name);
		if (line->kind == LEVEL_COMM)
			draw_timeframe(view, item, pen);
		else if (item->is_exiting)
			pen_write(pen, STYLE_DIM, "  threads whose tids were gone already");
		else
			pen_printf(pen, STYLE_DIM, "  tid %d", item->id);
	}
}

static void describe(struct view *view, const struct line *line, struct buffer *text)
{
	const struct thread_item *item = &threads_of(view)->items.items[line->item];

	if (item->group.members)
		buffer_printf(text, "%s %s", item->name, count_members(line, &item->group).text);
	else if (line->kind == LEVEL_SYMBOL)
		row_caption(line->profile, line_row(line), text);
	else
		buffer_printf(text, "%s %d %s", item->name, item->id,
			      line->kind <= LEVEL_TITLE ? value_of(line, SORT_CMDLINE) : "");
}

bool threads_view_process(const struct view *view, struct zoom *subject)
{
	const struct line *line = view_selection(view);

	if (!line || line->kind != LEVEL_PROCESS)
		return false;

	struct thread_item *item = &threads_of(view)->items.items[line->item];

	*subject = (struct zoom){ SORT_PID, item->id, item->name };
	return !item->group.members;
}

static bool needs_one_task(enum action action)
{
	static const enum action actions[] = { ACTION_ZOOM_TO_PROCESS, ACTION_ZOOM_TO_THREAD,
					       ACTION_ZOOM_TO_COMM,    ACTION_ZOOM_TO_OBJECT,
					       ACTION_ZOOM_TO_FAMILY,  ACTION_ANNOTATE,
					       ACTION_BLAME,	       ACTION_INFO,
					       ACTION_COPY_STACKS,     ACTION_ASK_JVM };

	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		if (actions[i] == action)
			return true;
	return false;
}

static struct error *act(struct view *view, struct request *request)
{
	const struct line *line = view_selection(view);
	const struct group_item *group =
		line ? &threads_of(view)->items.items[line->item].group : NULL;

	if (group && group->members && needs_one_task(request->action))
		return error_new("this row is %s; %sselect one of them",
				 count_members(line, group).text,
				 line->is_unfolded ? "" : "press Enter and ");
	return view_act_as_outline(view, request);
}

static uint32_t keys(UNUSED const struct view *view)
{
	return TASK_TREE_KEYS;
}

static void deinit(struct view *view)
{
	vector_free(&threads_of(view)->items);
	table_deinit(&threads_of(view)->states);
}

const struct view_type threads_view = {
	.name = "Threads",
	.size = sizeof(struct threads_view),
	.list = list_thread_lines,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
	.keys = keys,
	.act = act,
	.describe = describe,
	.deinit = deinit,
};
