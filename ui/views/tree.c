#include "ui/views/tree.h"

#include "ui/columns.h"
#include "ui/compared_calls.h"

/* Top-down, the branches above this share start unfolded, which lays the hot path open. */
#define OPEN_PERCENT 20

struct tree_view {
	struct view view;
	enum direction direction;
	struct compared_calls calls; /* while it is comparing */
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

/* The weight that a root has in the tree's direction. */
static uint64_t root_weight(const struct view *view, const struct row *row)
{
	if (!row)
		return 0;
	return tree_of(view)->direction == TO_CALLEES ? row->total : row->self;
}

static int compare_roots(const void *left, const void *right, void *context)
{
	const struct view *view = context;
	const struct change *a = left, *b = right;

	if (root_weight(view, a->after) != root_weight(view, b->after))
		return COMPARE(root_weight(view, b->after), root_weight(view, a->after));
	if (root_weight(view, a->before) != root_weight(view, b->before))
		return COMPARE(root_weight(view, b->before), root_weight(view, a->before));
	return COMPARE(b->share_after, a->share_after)
		       ?: COMPARE(change_row(a)->identity, change_row(b)->identity);
}

static struct error *add_compared_root(struct view *view, const struct diff *diff,
				       const struct change *change)
{
	struct compared_calls *calls = &tree_of(view)->calls;
	struct node_pair nodes;
	struct line line;

	TRY(compared_calls_line(calls, diff, change, &line));
	if (*view->scope->text_filter && !line_contains(&line, view->scope->text_filter))
		return NULL;
	TRY(compared_calls_of_row(calls, view, change, tree_of(view)->direction, &nodes));
	line.can_unfold =
		(change->after && view->tree.nodes.items[nodes.of[AFTER]].has_children) ||
		(change->before && calls->baseline_tree.nodes.items[nodes.of[BEFORE]].has_children);
	TRY(view_add(view, &line,
		     percent(root_weight(view, change->after), view->profile->period) >=
			     (view->folding == UNFOLD_ALL ? UNFOLD_ALL_PERCENT : OPEN_PERCENT)));
	return line.is_unfolded ? compared_calls_add(calls, view, nodes, &line, OPEN_PERCENT)
				: NULL;
}

/* The same lines as without a baseline, and after them those that only the baseline has. */
static struct error *list_compared(struct view *view)
{
	AUTO(diff_deinit) struct diff diff = {};
	struct node_pair root;

	if (!profile_has_calls(&view->answer->baseline))
		return NULL;
	if (tree_of(view)->direction == TO_CALLEES && !*view->scope->text_filter) {
		TRY(compared_calls_root(&tree_of(view)->calls, view, &root));
		return compared_calls_add(&tree_of(view)->calls, view, root,
					  &(struct line){ .depth = UINT32_MAX }, OPEN_PERCENT);
	}
	TRY(diff_pair_totals(&diff, &view->answer->baseline, view->profile));
	if (diff.changes.count)
		qsort_r(diff.changes.items, diff.changes.count, sizeof(struct change),
			compare_roots, view);
	vector_for_each(change, &diff.changes)
		if (MAX(change->share_before, change->share_after) >= view->scope->percent_limit)
			TRY(add_compared_root(view, &diff, change));
	return NULL;
}

static struct error *list(struct view *view)
{
	uint32_t root;

	if (!profile_has_calls(view->profile))
		return NULL;
	if (view->scope->is_comparing)
		return list_compared(view);
	if (tree_of(view)->direction == TO_CALLERS || *view->scope->text_filter)
		return list_from_rows(view);
	TRY(tree_add_root(&view->tree, &root));
	return view_add_calls(view, root, &(struct line){ .depth = UINT32_MAX }, OPEN_PERCENT);
}

static void draw_heading(struct view *view, struct pen *pen)
{
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Self");
	pen_cell(pen, STYLE_HEADING, SHARE_WIDTH, ALIGN_RIGHT, "Total");
	if (view->scope->is_comparing)
		pen_cell(pen, STYLE_HEADING, CHANGE_WIDTH, ALIGN_RIGHT, "Change");
	pen_write(pen, STYLE_HEADING,
		  tree_of(view)->direction == TO_CALLEES ? "  Function, top-down: what it calls"
							 : "  Function, bottom-up: who calls it");
}

static void draw_line(struct view *view, const struct line *line, struct pen *pen)
{
	const struct compared_calls *calls = &tree_of(view)->calls;

	if (calls->lines.count) {
		const struct compared_line *figures = &calls->lines.items[line->item];

		draw_share(pen, figures->self[AFTER], view->profile->period);
		draw_total(pen, figures->total[AFTER], view->profile->period);
		draw_change(pen, CHANGE_WIDTH, change_of_share(view, figures->total), 1, "%");
	} else {
		draw_share(pen, line->self, view->profile->period);
		draw_total(pen, line->total, view->profile->period);
	}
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

static void release(struct view *view)
{
	compared_calls_clear(&tree_of(view)->calls);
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
	.release = release,
};
