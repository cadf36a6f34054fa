/* The Top view: a row for each combination of the sort keys, with its callers and callees below it.
 */
#include "ui/app.h"

uint32_t chosen_keys(const struct app *app)
{
	return sort_keys_mask(&app->options.keys);
}

static bool wants_calls(const struct app *app)
{
	return app->view->folds.count || app->view->folding == UNFOLD_ALL;
}

static struct error *add_calls(struct app *app, const struct line *line)
{
	uint32_t node;

	TRY(tree_add_row(&app->tree, line->row, TO_CALLERS, &node));
	TRY(view_add_calls(app, node, line, NEVER_OPEN));
	TRY(tree_add_row(&app->tree, line->row, TO_CALLEES, &node));
	return view_add_calls(app, node, line, NEVER_OPEN);
}

static struct error *list(struct app *app)
{
	AUTO_VECTOR u32_vector rows = {};
	struct row_order order = app->order;
	size_t listed = 0;

	/* Someone who looks for a function by name wants it even if it only calls others. */
	order.callers_too = order.by == ORDER_TOTAL ||
			    (*app->text_filter && app->options.columns & COLUMN_TOTAL);
	TRY(profile_list(&app->profile, order, &rows));
	vector_for_each(row, &rows) {
		struct line line = line_of_row(&app->profile, *row);

		if (*app->text_filter && !line_contains(&line, app->text_filter))
			continue;
		if (app->options.max_rows && listed++ == app->options.max_rows)
			break;
		line.can_unfold = line.keys & FRAME_KEYS;
		TRY(view_add(app->view, &line,
			     app->view->folding == UNFOLD_ALL &&
				     percent(MAX(line.self, line.total), app->profile.period) >=
					     UNFOLD_ALL_PERCENT));
		if (line.is_unfolded && profile_has_calls(&app->profile))
			TRY(add_calls(app, &line));
	}
	return NULL;
}

static void draw_heading(struct app *app, struct pen *pen)
{
	const struct layout *layout = &app->layout;

	layout_columns(app, SHARE_WIDTH, true);
	draw_ordering_heading(app, pen, SHARE_WIDTH, ALIGN_RIGHT, "Self", ORDER_SELF);
	draw_ordering_heading(app, pen, layout->total, ALIGN_RIGHT, "Total", ORDER_TOTAL);
	pen_cell(pen, STYLE_HEADING, layout->samples, ALIGN_RIGHT, "Samples");
	pen_cell(pen, STYLE_HEADING, layout->cpus, ALIGN_RIGHT, "CPUs");
	pen_cell(pen, STYLE_HEADING, layout->trend, ALIGN_LEFT, "  Trend");
	draw_key_headings(app, pen);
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

static void draw_line(struct app *app, const struct line *line, struct pen *pen)
{
	const struct layout *layout = &app->layout;
	const struct profile *profile = &app->profile;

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
			  line->kind == TO_CALLERS ? app->terminal.glyphs->caller
						   : app->terminal.glyphs->callee);
		pen_write(pen, STYLE_PLAIN, " ");
		draw_caption(line, pen);
		return;
	}
	pen_cell(pen, STYLE_PLAIN, layout->samples, ALIGN_RIGHT,
		 format_count(line_row(line)->samples).text);
	if (layout->cpus)
		draw_cpus(pen, &profile->usage, line->self);
	if (layout->trend)
		draw_trend(line_row(line), pen);
	draw_key_cells(app, line, pen);
}

static const struct binding bindings[] = { {} };

const struct view_type top_view = {
	.name = "Top",
	.bindings = bindings,
	.is_orderable = true,
	.keys = chosen_keys,
	.wants_calls = wants_calls,
	.has_total_column = true,
	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
};
