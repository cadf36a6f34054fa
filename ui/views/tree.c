#include "ui/views/tree.h"

#include "ui/columns.h"

/* Top-down, the branches above this share start unfolded, which lays the hot path open. */
#define OPEN_PERCENT 20

struct tree_view {
	struct view view;
	enum direction direction;
};

static struct tree_view *tree_of(const struct view *view)
{
	return CONTAINER_OF(view, struct tree_view, view);
}

/* Bottom-up, or with a filter, each row is a root. */
static struct error *list_from_rows(struct view *view)
{
	AUTO_VECTOR u32_vector rows = {};
	bool is_down = tree_of(view)->direction == TO_CALLEES;
	struct row_order order = { .by = is_down ? ORDER_TOTAL : ORDER_SELF,
				   .callers_too = true,
				   .percent_limit = view->scope->percent_limit };
	uint32_t node;

	TRY(profile_list(view->profile, order, &rows));
	vector_for_each(row, &rows) {
		struct line line = line_of_row(view->profile, *row);

		if (*view->scope->text_filter && !line_contains(&line, view->scope->text_filter))
			continue;
		TRY(tree_add_row(&view->tree, *row, tree_of(view)->direction, &node));
		line.can_unfold = view->tree.nodes.items[node].has_children;
		TRY(view_add(
			view, &line,
			percent(is_down ? line.total : line.self, view->profile->period) >=
				(view->folding == UNFOLD_ALL ? UNFOLD_ALL_PERCENT : OPEN_PERCENT)));
		if (line.is_unfolded)
			TRY(view_add_calls(view, node, &line, OPEN_PERCENT));
	}
	return NULL;
}

static struct error *list(struct view *view)
{
	uint32_t root;

	if (!profile_has_calls(view->profile))
		return NULL;
	if (tree_of(view)->direction == TO_CALLERS || *view->scope->text_filter)
		return list_from_rows(view);
	TRY(tree_add_root(&view->tree, &root));
	return view_add_calls(view, root, &(struct line){ .depth = UINT32_MAX }, OPEN_PERCENT);
}

static void draw_heading(struct view *view, struct pen *pen)
{
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Self");
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Total");
	pen_write(pen, STYLE_HEADING,
		  tree_of(view)->direction == TO_CALLEES ? "  Function, top-down: what it calls"
							 : "  Function, bottom-up: who calls it");
}

static void draw_line(struct view *view, const struct line *line, struct pen *pen)
{
	draw_share(pen, line->self, view->profile->period);
	draw_total(pen, line->total, view->profile->period);
	pen_write(pen, STYLE_PLAIN, "  ");
	view_draw_branch(line, pen);
	draw_caption(line, pen);
}

static struct error *act(struct view *view, struct request *request)
{
	struct tree_view *tree = tree_of(view);

	if (request->action != ACTION_INVERT)
		return view_act_as_outline(view, request);
	tree->direction = tree->direction == TO_CALLEES ? TO_CALLERS : TO_CALLEES;
	view->chosen = view->selected = 0;
	request->action = ACTION_NONE;
	return NULL;
}

static bool ends_in_calls(const struct view *view)
{
	return tree_of(view)->direction == TO_CALLEES && event_has_waits(scope_event(view->scope));
}

const struct view_type tree_view = {
	.name = "Tree",
	.size = sizeof(struct tree_view),
	.shows_stacks = true,
	.list = list,
	.draw_heading = draw_heading,
	.draw_line = draw_line,
	.keys = view_call_keys,
	.detail = view_needs_calls,
	.ends_in_calls = ends_in_calls,
	.act = act,
};
