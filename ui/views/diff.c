#include "ui/views/diff.h"

#include <math.h>

#include "query/diff.h"
#include "ui/columns.h"

#define NOTABLE_CPUS 0.01
#define CHANGE_WIDTH 9

struct diff_view {
	struct view view;
	struct diff diff;
	struct layout layout;
	bool is_inverted; /* it begins with what shrank */
};

static struct diff_view *diff_of(const struct view *view)
{
	return CONTAINER_OF(view, struct diff_view, view);
}

static bool is_minor(const struct view *view, const struct change *change)
{
	return MAX(change->share_before, change->share_after) < MINOR_PERCENT &&
	       !*view->scope->text_filter && !*view->scope->search &&
	       view->scope->percent_limit == 0;
}

static struct error *list(struct view *view)
{
	struct diff *diff = &diff_of(view)->diff;
	size_t max_rows = view->scope->max_rows ?: SIZE_MAX;
	struct line more = { 1, .can_unfold = true };

	if (!view->answer->baseline.is_counted)
		return NULL;
	diff_deinit(diff);
	TRY(diff_init(diff, &view->answer->baseline, view->profile, RANK_BY_GROWTH));
	vector_for_each(change, &diff->changes) {
		more.folded_lines += is_minor(view, change);
		more.total += is_minor(view, change) && change->after ? change->after->self : 0;
	}

	bool has_more = more.folded_lines < 2;

	more.is_unfolded = has_more;
	for (size_t i = 0; i < diff->changes.count && view->lines.count < max_rows; i++) {
		size_t index = diff_of(view)->is_inverted ? diff->changes.count - 1 - i : i;
		const struct change *change = &diff->changes.items[index];
		const struct profile *profile = change_profile(diff, change);
		struct line line = line_of_row(profile, change_row(change) - profile->rows.items);

		line.item = index;
		if (MAX(change->share_before, change->share_after) < view->scope->percent_limit)
			continue;
		if (is_minor(view, change) && !has_more) {
			has_more = true;
			TRY(view_add(view, &more, view->folding == UNFOLD_ALL));
		}
		if (is_minor(view, change) && !more.is_unfolded)
			continue;
		if (!*view->scope->text_filter || line_contains(&line, view->scope->text_filter))
			TRY(view_add(view, &line, false));
	}
	return NULL;
}

static void draw_heading(struct view *view, struct pen *pen)
{
	const struct glyphs *glyphs = view->canvas->terminal.glyphs;
	bool has_cpus = diff_of(view)->diff.has_cpus;

	diff_of(view)->layout =
		layout_columns(view, 2 * SHARE_WIDTH + (1 + has_cpus) * CHANGE_WIDTH, 0);
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Self");
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT,
		 scope_compares_calls(view->scope) ? "Others" : "Before");
	pen_cell(pen, STYLE_HEADING, has_cpus ? CHANGE_WIDTH : 0, ALIGN_RIGHT, "Change");
	pen_cell(pen, STYLE_ORDERED, CHANGE_WIDTH - 1, ALIGN_RIGHT, has_cpus ? "CPUs" : "Change");
	pen_glyph(pen, STYLE_ORDERED,
		  diff_of(view)->is_inverted ? glyphs->ascending : glyphs->descending);
	draw_key_headings(view, &diff_of(view)->layout, pen);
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

static void draw_line(struct view *view, const struct line *line, struct pen *pen)
{
	const struct diff *diff = &diff_of(view)->diff;
	const struct change *change = &diff->changes.items[line->item];
	double cpus = change->cpus_after - change->cpus_before;

	draw_total(pen, change->after ? change->after->self : 0, diff->after->period);
	draw_total(pen, change->before ? change->before->self : 0, diff->before->period);
	/* A share also shrinks because others grow, and that is no news. */
	draw_change(pen, change->share_after - change->share_before,
		    diff->has_cpus && fabs(cpus) < NOTABLE_CPUS ? INFINITY : 1, "%");
	if (diff->has_cpus)
		draw_change(pen, cpus, NOTABLE_CPUS, "");
	draw_key_cells(view, &diff_of(view)->layout, line, pen);
}

static struct error *act(struct view *view, struct request *request)
{
	if (request->action == ACTION_COMPARE)
		diff_of(view)->is_inverted = false;
	if (request->action == ACTION_INVERT) {
		diff_of(view)->is_inverted = !diff_of(view)->is_inverted;
		request->action = ACTION_NONE;
	}
	return NULL;
}

static void deinit(struct view *view)
{
	diff_deinit(&diff_of(view)->diff);
}

const struct view_type diff_view = {
	.name = "Diff",
	.size = sizeof(struct diff_view),
	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
	.keys = view_chosen_keys,
	.act = act,
	.deinit = deinit,
};
