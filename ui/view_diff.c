/* What takes the Top view's place after x: its rows, ranked by how they grew since the baseline. */
#include "ui/app.h"

#include <math.h>

#define NOTABLE_CPUS 0.01
#define CHANGE_WIDTH 9

static struct error *list(struct app *app)
{
	struct diff *diff = &app->baseline.diff;
	size_t max_rows = app->options.max_rows ?: SIZE_MAX;

	diff_deinit(diff);
	TRY(diff_init(diff, &app->baseline.profile, &app->profile, RANK_BY_GROWTH));
	for (size_t i = 0; i < diff->changes.count && app->view->lines.count < max_rows; i++) {
		size_t index = app->baseline.is_inverted ? diff->changes.count - 1 - i : i;
		const struct change *change = &diff->changes.items[index];
		const struct profile *profile = change_profile(diff, change);
		struct line line = line_of_row(profile, change_row(change) - profile->rows.items);

		line.item = index;
		if (MAX(change->share_before, change->share_after) < app->options.percent_limit)
			continue;
		if (!*app->text_filter || line_contains(&line, app->text_filter))
			TRY(view_add(app->view, &line, false));
	}
	return NULL;
}

static void draw_heading(struct app *app, struct pen *pen)
{
	const struct glyphs *glyphs = app->terminal.glyphs;
	bool has_cpus = app->baseline.diff.has_cpus;

	layout_columns(app, 2 * SHARE_WIDTH + (1 + has_cpus) * CHANGE_WIDTH, false);
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Self");
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Before");
	pen_cell(pen, STYLE_HEADING, has_cpus ? CHANGE_WIDTH : 0, ALIGN_RIGHT, "Change");
	pen_cell(pen, STYLE_ORDERED, CHANGE_WIDTH - 1, ALIGN_RIGHT, has_cpus ? "CPUs" : "Change");
	pen_glyph(pen, STYLE_ORDERED,
		  app->baseline.is_inverted ? glyphs->ascending : glyphs->descending);
	draw_key_headings(app, pen);
}

static void draw_change(struct pen *pen, double change, double notable, const char *unit)
{
	pen_cell(pen,
		 fabs(change) < notable ? STYLE_DIM
		 : change > 0		? STYLE_HOT
					: STYLE_COLD,
		 CHANGE_WIDTH, ALIGN_RIGHT,
		 format_label("%+.2f%s", fabs(change) < 0.005 ? 0 : change, unit).text);
}

static void draw_line(struct app *app, const struct line *line, struct pen *pen)
{
	const struct diff *diff = &app->baseline.diff;
	const struct change *change = &diff->changes.items[line->item];
	double cpus = change->cpus_after - change->cpus_before;

	draw_total(pen, change->after ? change->after->self : 0, diff->after->period);
	draw_total(pen, change->before ? change->before->self : 0, diff->before->period);
	/* A share also shrinks because others grow, and that is no news. */
	draw_change(pen, change->share_after - change->share_before,
		    diff->has_cpus && fabs(cpus) < NOTABLE_CPUS ? INFINITY : 1, "%");
	if (diff->has_cpus)
		draw_change(pen, cpus, NOTABLE_CPUS, "");
	draw_key_cells(app, line, pen);
}

static struct error *invert(struct app *app, UNUSED int key)
{
	app->baseline.is_inverted = !app->baseline.is_inverted;
	mark_stale(app, STALE_LINES);
	return NULL;
}

static const struct binding bindings[] = {
	{ { 'I' }, invert, "I", "begin with what shrank, or with what grew", NO_BAR },
	{},
};

const struct view_type diff_view = {
	.name = "Diff",
	.bindings = bindings,
	.keys = chosen_keys,
	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
};
