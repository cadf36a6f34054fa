#include "ui/views/top.h"

#include "ui/columns.h"
#include "ui/ui.h"

/* This is the kind of the line that stands for the idle threads. */
enum { LINE_OF_IDLE = TO_CALLERS + 1 };

struct top_view {
	struct view view;
	bool has_order; /* the user has chosen one */
	struct row_order order;
	struct layout layout;
};

static struct top_view *top_of(const struct view *view)
{
	return CONTAINER_OF(view, struct top_view, view);
}

/* A column that has been turned off orders nothing. */
static struct row_order order_of(const struct view *view)
{
	struct row_order order = top_of(view)->order;

	if (!top_of(view)->has_order ||
	    (order.by < SORT_KEYS && !(view_chosen_keys(view) & KEY_BIT(order.by))))
		order = (struct row_order){ .by = ORDER_SELF };
	order.percent_limit = view->scope->percent_limit;
	return order;
}

static enum detail detail(const struct view *view)
{
	if (view->folds.count || view->folding == UNFOLD_ALL)
		return DETAIL_CALLS;
	return view->scope->columns & COLUMN_TOTAL ? DETAIL_TOTALS : DETAIL_SELF;
}

static struct error *add_calls(struct view *view, const struct line *line)
{
	uint32_t node;

	TRY(tree_add_row(&view->tree, line->row, TO_CALLERS, &node));
	TRY(view_add_calls(view, node, line, NEVER_OPEN));
	TRY(tree_add_row(&view->tree, line->row, TO_CALLEES, &node));
	return view_add_calls(view, node, line, NEVER_OPEN);
}

/* A row has waits of one kind only, or its kind would be wrong for a part of it. */
static uint32_t row_keys_of(const struct view *view)
{
	return view_chosen_keys(view) |
	       (event_has_waits(scope_event(view->scope)) ? KEY_BIT(SORT_WAIT) : 0);
}

static double idle_threads(const struct view *view)
{
	return usage_cpus(&view->profile->usage, view->profile->usage.states.idling);
}

static struct error *list(struct view *view)
{
	AUTO_VECTOR u32_vector rows = {};
	struct row_order order = order_of(view);
	size_t listed = 0;

	/* Someone who looks for a function by name wants it even if it only calls others. */
	order.callers_too = order.by == ORDER_TOTAL ||
			    (*view->scope->text_filter && view->scope->columns & COLUMN_TOTAL);
	TRY(profile_list(view->profile, order, &rows));
	vector_for_each(row, &rows) {
		struct line line = line_of_row(view->profile, *row);

		if (*view->scope->text_filter && !line_contains(&line, view->scope->text_filter))
			continue;
		if (view->scope->max_rows && listed++ == view->scope->max_rows)
			break;
		line.can_unfold = line.keys & FRAME_KEYS;
		TRY(view_add(view, &line,
			     view->folding == UNFOLD_ALL &&
				     percent(MAX(line.self, line.total), view->profile->period) >=
					     UNFOLD_ALL_PERCENT));
		if (line.is_unfolded && profile_has_calls(view->profile))
			TRY(add_calls(view, &line));
	}
	if (!view->profile->usage.states.idling || *view->scope->text_filter)
		return NULL;
	return view_add(view, &(struct line){ .identity = LINE_OF_IDLE, .kind = LINE_OF_IDLE },
			false);
}

static void draw_heading(struct view *view, struct pen *pen)
{
	struct layout *layout = &top_of(view)->layout;

	top_of(view)->order = order_of(view);
	*layout = layout_columns(
		view, SHARE_WIDTH,
		view->scope->columns |
			(event_has_waits(scope_event(view->scope)) ? COLUMN_WAITS : 0) |
			(event_has_bytes(scope_event(view->scope)) ? COLUMN_AGE : 0));
	layout->order = &top_of(view)->order;
	draw_ordering_heading(view, layout, pen, SHARE_WIDTH, ALIGN_RIGHT, "Self", ORDER_SELF);
	draw_ordering_heading(view, layout, pen, layout->total, ALIGN_RIGHT, "Total", ORDER_TOTAL);
	pen_cell(pen, STYLE_HEADING, layout->samples, ALIGN_RIGHT, "Samples");
	pen_cell(pen, STYLE_HEADING, layout->cpus, ALIGN_RIGHT, cpus_heading(view->scope));
	pen_cell(pen, STYLE_HEADING, layout->age, ALIGN_RIGHT, "Age");
	pen_cell(pen, STYLE_HEADING, layout->trend, ALIGN_LEFT, "  Trend");
	if (layout->waits) {
		pen_cell(pen, STYLE_HEADING, KIND_WIDTH, ALIGN_LEFT, "  Wait");
		pen_cell(pen, STYLE_HEADING, layout->waits - KIND_WIDTH, ALIGN_RIGHT, "Longest");
	}
	draw_key_headings(view, layout, pen);
}

static void draw_trend(const struct row *row, struct pen *pen)
{
	float highest = 0;

	for (size_t i = 0; i < TREND_POINTS; i++)
		highest = MAX(highest, row->trend[i]);
	pen_write(pen, STYLE_PLAIN, "  ");
	for (size_t i = 0; i < TREND_POINTS; i++)
		pen_bar(pen, STYLE_DIM, highest > 0 ? row->trend[i] / highest : 0);
}

static void draw_waits(const struct layout *layout, const struct line *line, struct pen *pen)
{
	struct row_waits waits = wait_tally_of(&line->profile->waits, line->row);
	const char *kind = row_group(line->profile, line_row(line))->values[SORT_WAIT].text->text;

	pen_cell(pen, STYLE_ACCENT, KIND_WIDTH, ALIGN_LEFT,
		 format_label("  %s",
			      strcmp(kind, NO_VALUE) ? kind : thread_state_name(STATE_RUNNING))
			 .text);
	/* A shorter wait is sampled as if it had lasted this long. */
	pen_cell(pen, STYLE_PLAIN, layout->waits - KIND_WIDTH, ALIGN_RIGHT,
		 !waits.longest			? ""
		 : waits.longest <= MILLISECOND ? "<=1ms"
						: format_wait(waits.longest).text);
}

static void draw_line(struct view *view, const struct line *line, struct pen *pen)
{
	const struct layout *layout = &top_of(view)->layout;
	const struct profile *profile = view->profile;

	if (line->kind == LINE_OF_IDLE) {
		pen_fill(pen, STYLE_PLAIN, SHARE_WIDTH);
		pen_printf(pen, STYLE_DIM,
			   "  %.*f idle threads on average, not in the shares; W unfolds them",
			   idle_threads(view) < 10 ? 2 : 0, idle_threads(view));
		return;
	}
	if (line->depth)
		pen_cell(pen, STYLE_DIM, SHARE_WIDTH, ALIGN_RIGHT,
			 format_label("%.2f%%", percent(line->self, profile->period)).text);
	else
		draw_share(pen, line->self, profile->period);
	if (layout->total && profile->has_totals)
		draw_total(pen, line->total, profile->period);
	pen_fill(pen, STYLE_PLAIN, SHARE_WIDTH + layout->total);
	if (line->depth) {
		pen_write(pen, STYLE_PLAIN, " ");
		view_draw_branch(line, pen);
		pen_glyph(pen, STYLE_ACCENT,
			  line->kind == TO_CALLERS ? view->canvas->terminal.glyphs->caller
						   : view->canvas->terminal.glyphs->callee);
		pen_write(pen, STYLE_PLAIN, " ");
		draw_caption(line, pen);
		return;
	}
	pen_cell(pen, STYLE_PLAIN, layout->samples, ALIGN_RIGHT,
		 format_count(line_row(line)->samples).text);
	if (layout->cpus)
		draw_cpus(pen, layout->cpus, &profile->usage, line->self);
	pen_cell(pen, STYLE_PLAIN, layout->age, ALIGN_RIGHT,
		 line->self ? format_duration(row_age(profile, line_row(line))).text : "");
	if (layout->trend)
		draw_trend(line_row(line), pen);
	if (layout->waits)
		draw_waits(layout, line, pen);
	draw_key_cells(view, layout, line, pen);
}

static unsigned neighbouring_column(const struct view *view, unsigned by, bool is_next)
{
	const struct sort_keys *keys = &view->scope->keys;
	unsigned columns[SORT_KEYS + 2] = { ORDER_SELF, ORDER_TOTAL };
	size_t count = top_of(view)->layout.total ? 2 : 1, current = 0;

	for (size_t i = 0; i < keys->count; i++)
		columns[count++] = keys->keys[i];
	for (size_t i = 0; i < count; i++)
		if (columns[i] == by)
			current = i;
	return columns[(current + (is_next ? 1 : count - 1)) % count];
}

static struct error *act(struct view *view, struct request *request)
{
	struct row_order order = order_of(view);
	unsigned wanted = order.by;

	if (request->action == ACTION_OPEN && view_selection(view) &&
	    view_selection(view)->kind == LINE_OF_IDLE)
		request->action = ACTION_TOGGLE_IDLE;
	if (request->action == ACTION_ORDER_BY)
		wanted = request->number;
	else if (request->action == ACTION_ORDER_BY_NEXT ||
		 request->action == ACTION_ORDER_BY_PREVIOUS)
		wanted = neighbouring_column(view, order.by,
					     request->action == ACTION_ORDER_BY_NEXT);
	else if (request->action != ACTION_INVERT)
		return NULL;
	top_of(view)->order =
		(struct row_order){ wanted, .inverted = wanted == order.by && !order.inverted };
	top_of(view)->has_order = true;
	request->action = ACTION_NONE;
	return NULL;
}

static bool lines_need_detail(const struct view *view)
{
	return detail(view) == DETAIL_CALLS || order_of(view).by == ORDER_TOTAL ||
	       *view->scope->text_filter;
}

const struct view_type top_view = {
	.name = "Top",
	.size = sizeof(struct top_view),
	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
	.keys = row_keys_of,
	.detail = detail,
	.lines_need_detail = lines_need_detail,
	.act = act,
	.heading_is_fixed = true,
};
