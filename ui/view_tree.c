/* The Tree view: all calls, from the threads' roots down or from the hot functions up. */
#include "ui/app.h"

/* Top-down, the branches above this share start unfolded, which lays the hot path open. */
#define OPEN_PERCENT 20

uint32_t call_keys(const struct app *app)
{
	return chosen_keys(app) | KEY_BIT(SORT_DSO) | KEY_BIT(SORT_SYM);
}

bool always_wants_calls(UNUSED const struct app *app)
{
	return true;
}

/* Bottom-up, or with a filter, each row is a root. */
static struct error *list_from_rows(struct app *app)
{
	AUTO_VECTOR u32_vector rows = {};
	bool is_down = app->tree_direction == TO_CALLEES;
	struct row_order order = { .by = is_down ? ORDER_TOTAL : ORDER_SELF,
				   .callers_too = true,
				   .percent_limit = app->order.percent_limit };
	uint32_t node;

	TRY(profile_list(&app->profile, order, &rows));
	vector_for_each(row, &rows) {
		struct line line = line_of_row(&app->profile, *row);

		if (*app->text_filter && !line_contains(&line, app->text_filter))
			continue;
		TRY(tree_add_row(&app->tree, *row, app->tree_direction, &node));
		line.can_unfold = app->tree.nodes.items[node].has_children;
		TRY(view_add(app->view, &line,
			     percent(is_down ? line.total : line.self, app->profile.period) >=
				     (app->view->folding == UNFOLD_ALL ? UNFOLD_ALL_PERCENT
								       : OPEN_PERCENT)));
		if (line.is_unfolded)
			TRY(view_add_calls(app, node, &line, OPEN_PERCENT));
	}
	return NULL;
}

static struct error *list(struct app *app)
{
	uint32_t root;

	if (!profile_has_calls(&app->profile))
		return NULL;
	if (app->tree_direction == TO_CALLERS || *app->text_filter)
		return list_from_rows(app);
	TRY(tree_add_root(&app->tree, &root));
	return view_add_calls(app, root, &(struct line){ .depth = UINT32_MAX }, OPEN_PERCENT);
}

static void draw_heading(struct app *app, struct pen *pen)
{
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Self");
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Total");
	pen_write(pen, STYLE_HEADING,
		  app->tree_direction == TO_CALLEES ? "  Function, top-down: what it calls"
						    : "  Function, bottom-up: who calls it");
}

static void draw_line(struct app *app, const struct line *line, struct pen *pen)
{
	draw_share(pen, line->self, app->profile.period);
	draw_total(pen, line->total, app->profile.period);
	pen_write(pen, STYLE_PLAIN, "  ");
	view_draw_branch(line, pen);
	draw_caption(line, pen);
}

static struct error *turn_over(struct app *app, UNUSED int key)
{
	app->tree_direction = app->tree_direction == TO_CALLEES ? TO_CALLERS : TO_CALLEES;
	app->view->chosen = app->view->selected = 0;
	mark_stale(app, STALE_LINES);
	return NULL;
}

static const struct binding bindings[] = {
	{ { 'b', 'I' }, turn_over, "b I", "top-down or bottom-up", "b", "Invert", 2 },
	{ { KEY_RETURN }, view_open, "Enter", "unfold or fold; at a leaf, annotate", NO_BAR },
	{},
};

const struct view_type tree_view = {
	.name = "Tree",
	.bindings = bindings,
	.shows_stacks = true,
	.keys = call_keys,
	.wants_calls = always_wants_calls,
	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
};
