#include "ui/views/diff.h"

#include <math.h>

#include "ui/columns.h"
#include "ui/compared_calls.h"

#define NOTABLE_CPUS 0.01
#define BEGINS_WIDTH 8

struct diff_view {
	struct view view;
	struct diff diff;
	uint64_t diff_serial; /* of the answer that the diff is of; 0 if it is to be made anew */
	struct compared_calls calls;
	struct layout layout;
	bool is_inverted; /* it begins with what shrank */
	bool ranks_by_self;
};

static struct diff_view *diff_of(const struct view *view)
{
	return CONTAINER_OF(view, struct diff_view, view);
}

/* Rows that are not of code call nothing, so their totals are their own shares. */
static bool shows_totals(const struct view *view)
{
	return !diff_of(view)->ranks_by_self && view_chosen_keys(view) & FRAME_KEYS;
}

static enum detail detail(const struct view *view)
{
	return shows_totals(view) || view->folds.count || view->folding == UNFOLD_ALL ? DETAIL_CALLS
										      : DETAIL_SELF;
}

static bool has_calls(const struct view *view)
{
	return profile_has_calls(view->profile) && profile_has_calls(&view->answer->baseline);
}

static bool is_minor(const struct view *view, const struct change *change)
{
	return MAX(change->share_before, change->share_after) < MINOR_PERCENT && !change->begins &&
	       !*view->scope->text_filter && !*view->scope->search &&
	       view->scope->percent_limit == 0;
}

/* Most keys list the lines anew, and finding where changes begin is too slow for each of them. */
static struct error *update_diff(struct view *view)
{
	struct diff_view *own = diff_of(view);
	enum ranking ranking = own->is_inverted ? RANK_BY_DECLINE : RANK_BY_GROWTH;

	if (own->diff_serial == view->answer->serial)
		return NULL;
	own->diff_serial = 0;
	diff_deinit(&own->diff);
	TRY((shows_totals(view) ? diff_init_totals : diff_init)(&own->diff, &view->answer->baseline,
								view->profile, ranking));
	own->diff_serial = view->answer->serial;
	return NULL;
}

static struct error *add_calls(struct view *view, const struct change *change,
			       const struct line *line, enum direction direction)
{
	struct node_pair nodes;

	TRY(compared_calls_of_row(&diff_of(view)->calls, view, change, direction, &nodes));
	return compared_calls_add(&diff_of(view)->calls, view, nodes, line, NEVER_OPEN);
}

static struct error *add_change(struct view *view, const struct change *change, size_t *listed)
{
	struct line line;

	TRY(compared_calls_line(&diff_of(view)->calls, &diff_of(view)->diff, change, &line));
	if (*view->scope->text_filter && !line_contains(&line, view->scope->text_filter))
		return NULL;
	(*listed)++;
	line.can_unfold = line.keys & FRAME_KEYS;
	TRY(view_add(view, &line, view->folding == UNFOLD_ALL && !is_minor(view, change)));
	if (!line.is_unfolded || !has_calls(view))
		return NULL;
	TRY(add_calls(view, change, &line, TO_CALLERS));
	return add_calls(view, change, &line, TO_CALLEES);
}

static struct error *list(struct view *view)
{
	const struct diff *diff = &diff_of(view)->diff;
	size_t max_rows = view->scope->max_rows ?: SIZE_MAX, listed = 0;
	struct line more = { 1, .can_unfold = true };

	if (!view->answer->baseline.is_counted || (shows_totals(view) && !has_calls(view)))
		return NULL;
	diff_of(view)->calls.orders_by_change = true;
	TRY(update_diff(view));
	vector_for_each(change, &diff->changes) {
		more.folded_lines += is_minor(view, change);
		more.total += is_minor(view, change) && change->after ? change->after->self : 0;
	}

	bool has_more = more.folded_lines < 2;

	more.is_unfolded = has_more;
	for (size_t i = 0; i < diff->changes.count && listed < max_rows; i++) {
		const struct change *change = &diff->changes.items[i];

		if (MAX(change->share_before, change->share_after) < view->scope->percent_limit)
			continue;
		if (is_minor(view, change) && !has_more) {
			has_more = true;
			listed++;
			TRY(view_add(view, &more, view->folding == UNFOLD_ALL));
		}
		if (!is_minor(view, change) || more.is_unfolded)
			TRY(add_change(view, change, &listed));
	}
	return NULL;
}

static int cpus_change_width(const struct view *view)
{
	if (!diff_of(view)->diff.has_cpus)
		return 0;
	return shows_totals(view) ? MAX(cpus_width(view->scope), CPUS_WIDTH) : CHANGE_WIDTH;
}

static void draw_ordered_heading(const struct view *view, struct pen *pen, int width,
				 const char *text)
{
	const struct glyphs *glyphs = view->canvas->terminal.glyphs;

	pen_cell(pen, STYLE_ORDERED, width - 1, ALIGN_RIGHT, text);
	pen_glyph(pen, STYLE_ORDERED,
		  diff_of(view)->is_inverted ? glyphs->ascending : glyphs->descending);
}

static void draw_heading(struct view *view, struct pen *pen)
{
	int cpus = cpus_change_width(view), begins = shows_totals(view) ? BEGINS_WIDTH : 0;

	diff_of(view)->layout =
		layout_columns(view, 2 * SHARE_WIDTH + CHANGE_WIDTH + cpus + begins, 0);
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, begins ? "Total" : "Self");
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT,
		 scope_compares_calls(view->scope) ? "Others" : "Before");
	if (begins || cpus)
		pen_cell(pen, STYLE_HEADING, CHANGE_WIDTH, ALIGN_RIGHT, "Change");
	if (begins) {
		pen_cell(pen, STYLE_HEADING, cpus, ALIGN_RIGHT, cpus_heading(view->scope));
		draw_ordered_heading(view, pen, begins, "Begins");
	} else {
		draw_ordered_heading(view, pen, CHANGE_WIDTH,
				     cpus ? cpus_heading(view->scope) : "Change");
	}
	draw_key_headings(view, &diff_of(view)->layout, pen);
}

static void draw_line(struct view *view, const struct line *line, struct pen *pen)
{
	const struct diff *diff = &diff_of(view)->diff;
	const struct glyphs *glyphs = view->canvas->terminal.glyphs;
	const struct compared_line *figures = &diff_of(view)->calls.lines.items[line->item];
	const uint64_t *periods = shows_totals(view) ? figures->total : figures->self;
	double cpus = usage_cpus(&diff->after->usage, periods[AFTER]) -
		      usage_cpus(&diff->before->usage, periods[BEFORE]);

	draw_total(pen, periods[AFTER], diff->after->period);
	draw_total(pen, periods[BEFORE], diff->before->period);
	/* A share also shrinks because others grow, and that is no news. */
	draw_change(pen, CHANGE_WIDTH, change_of_share(view, periods),
		    diff->has_cpus && fabs(cpus) < NOTABLE_CPUS ? INFINITY : 1, "%");
	if (diff->has_cpus)
		draw_change(pen, cpus_change_width(view), cpus, NOTABLE_CPUS, "");
	if (line->depth) {
		pen_write(pen, STYLE_PLAIN, " ");
		view_draw_branch(line, pen);
		pen_glyph(pen, STYLE_ACCENT,
			  line->kind == TO_CALLERS ? glyphs->caller : glyphs->callee);
		pen_write(pen, STYLE_PLAIN, " ");
		draw_caption(line, pen);
		return;
	}
	if (shows_totals(view))
		pen_cell(pen, beginning_is_growth(figures->begins) ? STYLE_HOT : STYLE_COLD,
			 BEGINS_WIDTH, ALIGN_RIGHT, beginning_kind_name(figures->begins));
	draw_key_cells(view, &diff_of(view)->layout, line, pen);
}

static const char *warning(const struct view *view)
{
	bool has_none = view->lines.count && shows_totals(view) && !diff_of(view)->diff.beginnings;

	/* Having too few samples is the better explanation. */
	return has_none && !*profile_caveat(view->profile).text
		       ? "no function stands out from noise and load; > ranks by Self"
		       : "";
}

static struct error *act(struct view *view, struct request *request)
{
	struct diff_view *own = diff_of(view);
	enum action action = request->action;

	if (action == ACTION_COMPARE)
		own->is_inverted = false;
	else if (action == ACTION_INVERT)
		own->is_inverted = !own->is_inverted;
	else if (action == ACTION_ORDER_BY_NEXT || action == ACTION_ORDER_BY_PREVIOUS)
		own->ranks_by_self = !own->ranks_by_self;
	else
		return NULL;
	own->diff_serial = 0;
	if (action != ACTION_COMPARE)
		request->action = ACTION_NONE;
	return NULL;
}

static void release(struct view *view)
{
	compared_calls_clear(&diff_of(view)->calls);
}

static void deinit(struct view *view)
{
	diff_deinit(&diff_of(view)->diff);
}

const struct view_type diff_view = {
	.name = "Diff",
	.size = sizeof(struct diff_view),
	.shows_stacks = true,
	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
	.keys = view_chosen_keys,
	.detail = detail,
	.act = act,
	.warning = warning,
	.release = release,
	.deinit = deinit,
};
