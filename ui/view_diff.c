/* What takes the Top view's place after x: its rows, ranked by how they grew since the baseline. */
#include "ui/app.h"

#include <math.h>

#define CHANGE_WIDTH 9

static struct error *list(struct app *app)
{
	struct diff *diff = &app->baseline.diff;

	diff_deinit(diff);
	TRY(diff_init(diff, &app->baseline.profile, &app->profile, RANK_BY_GROWTH));
	for (size_t i = 0; i < diff->changes.count; i++) {
		size_t index = app->order.inverted ? diff->changes.count - 1 - i : i;
		const struct change *change = &diff->changes.items[index];
		const struct profile *profile = change_profile(diff, change);
		struct line line = line_of_row(profile, change_row(change) - profile->rows.items);

		line.item = index;
		if (!*app->text_filter || line_contains(&line, app->text_filter))
			TRY(view_add(app->view, &line, false));
	}
	return NULL;
}

static void draw_heading(struct app *app, struct pen *pen)
{
	bool has_cpus = app->baseline.diff.has_cpus;

	layout_columns(app, 2 * SHARE_WIDTH + (1 + has_cpus) * CHANGE_WIDTH, false);
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Self");
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Before");
	pen_cell(pen, has_cpus ? STYLE_HEADING : STYLE_ORDERED, CHANGE_WIDTH, ALIGN_RIGHT,
		 "Change");
	pen_cell(pen, STYLE_ORDERED, has_cpus ? CHANGE_WIDTH : 0, ALIGN_RIGHT, "CPUs");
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

	draw_total(pen, change->after ? change->after->self : 0, diff->after->period);
	draw_total(pen, change->before ? change->before->self : 0, diff->before->period);
	draw_change(pen, change->share_after - change->share_before, 1, "%");
	if (diff->has_cpus)
		draw_change(pen, change->cpus_after - change->cpus_before, 0.01, "");
	draw_key_cells(app, line, pen);
}

static const struct binding bindings[] = { {} };

const struct view_type diff_view = {
	.name = "Diff",
	.bindings = bindings,
	.keys = chosen_keys,
	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
};
