#include "ui/compared_calls.h"

#include <math.h>

struct child {
	struct node_pair nodes;
	struct line line;
	struct compared_line figures;
	double share; /* the larger of the two sides */
	double rank;
	bool is_minor;
};

typedef VECTOR(struct child) child_vector;

void compared_calls_clear(struct compared_calls *calls)
{
	tree_deinit(&calls->baseline_tree);
	vector_free(&calls->lines);
}

static struct tree *tree_of_side(struct compared_calls *calls, struct view *view, enum side side)
{
	calls->baseline_tree.profile = &view->answer->baseline;
	return side == BEFORE ? &calls->baseline_tree : &view->tree;
}

struct error *compared_calls_root(struct compared_calls *calls, struct view *view,
				  struct node_pair *nodes)
{
	for (enum side side = 0; side < SIDES; side++)
		TRY(tree_add_root(tree_of_side(calls, view, side), &nodes->of[side]));
	return NULL;
}

struct error *compared_calls_of_row(struct compared_calls *calls, struct view *view,
				    const struct change *change, enum direction direction,
				    struct node_pair *nodes)
{
	for (enum side side = 0; side < SIDES; side++) {
		const struct row *row = side == BEFORE ? change->before : change->after;
		struct tree *tree = tree_of_side(calls, view, side);

		nodes->of[side] = NO_TREE_NODE;
		if (row)
			TRY(tree_add_row(tree, row - tree->profile->rows.items, direction,
					 &nodes->of[side]));
	}
	return NULL;
}

struct error *compared_calls_line(struct compared_calls *calls, const struct diff *diff,
				  const struct change *change, struct line *line)
{
	const struct profile *profile = change_profile(diff, change);
	struct compared_line figures = { .begins = change->begins };

	for (enum side side = 0; side < SIDES; side++) {
		const struct row *row = side == BEFORE ? change->before : change->after;

		figures.self[side] = row ? row->self : 0;
		figures.total[side] = row ? row->total : 0;
	}
	*line = line_of_row(profile, change_row(change) - profile->rows.items);
	line->item = calls->lines.count;
	return vector_push(&calls->lines, figures);
}

double change_of_share(const struct view *view, const uint64_t periods[SIDES])
{
	return percent(periods[AFTER], view->profile->period) -
	       percent(periods[BEFORE], view->answer->baseline.period);
}

/* The window's side comes last, so that a line is about the baseline only if it has no other. */
static struct error *gather_side(struct tree *tree, enum side side, uint32_t parent,
				 struct map *positions, child_vector *children)
{
	if (parent == NO_TREE_NODE)
		return NULL;
	TRY(tree_expand(tree, parent));
	for (uint32_t i = 0; i < tree->nodes.items[parent].child_count; i++) {
		uint32_t number = tree->nodes.items[parent].first_child + i;
		const struct tree_node *node = &tree->nodes.items[number];
		struct line line = line_of_row(tree->profile, node->row);

		if (!map_get(positions, line.identity)) {
			TRY(vector_push(children, (struct child){ .nodes.of = { NO_TREE_NODE,
										NO_TREE_NODE } }));
			TRY(map_set(positions, line.identity, children->count));
		}

		struct child *child = &children->items[map_get(positions, line.identity) - 1];

		line.self = child->figures.self[side] = node->self;
		line.total = child->figures.total[side] = node->total;
		line.kind = node->direction;
		line.can_unfold = child->line.can_unfold || node->has_children;
		child->line = line;
		child->nodes.of[side] = number;
		child->share = MAX(child->share,
				   percent(MAX(node->total, node->self), tree->profile->period));
	}
	return NULL;
}

static int compare_children(const void *left, const void *right)
{
	const struct child *a = left, *b = right;

	if (a->is_minor != b->is_minor)
		return COMPARE(a->is_minor, b->is_minor);
	if (a->rank != b->rank)
		return COMPARE(b->rank, a->rank);
	if (a->share != b->share)
		return COMPARE(b->share, a->share);
	return row_compare_keys(a->line.profile, line_row(&a->line), b->line.profile,
				line_row(&b->line));
}

static struct error *list_children(struct compared_calls *calls, struct view *view,
				   struct node_pair nodes, const struct line *parent,
				   child_vector *children)
{
	AUTO(map_deinit) struct map positions = {};
	double parent_share =
		parent->profile ? percent(MAX(parent->total, parent->self), parent->profile->period)
				: 100;

	for (enum side side = 0; side < SIDES; side++)
		TRY(gather_side(tree_of_side(calls, view, side), side, nodes.of[side], &positions,
				children));
	vector_for_each(child, children) {
		child->is_minor = child->share < MINOR_PERCENT && !*view->scope->search &&
				  100 * child->share < MINOR_OF_PARENT * parent_share;
		child->rank = calls->orders_by_change
				      ? fabs(change_of_share(view, child->figures.total))
				      : (double)child->figures.total[AFTER];
	}
	if (children->count)
		qsort(children->items, children->count, sizeof(struct child), compare_children);
	return NULL;
}

static struct error *add_child(struct compared_calls *calls, struct view *view, struct child *child,
			       const struct line *parent, double open_above)
{
	struct line *line = &child->line;

	line->identity = hash_mix(parent->identity + line->kind, line->identity);
	line->depth = parent->depth + 1;
	line->item = calls->lines.count;
	TRY(vector_push(&calls->lines, child->figures));
	TRY(view_add(view, line, child->share >= open_above));
	return line->is_unfolded ? compared_calls_add(calls, view, child->nodes, line, open_above)
				 : NULL;
}

struct error *compared_calls_add(struct compared_calls *calls, struct view *view,
				 struct node_pair nodes, const struct line *parent,
				 double open_above)
{
	AUTO_VECTOR child_vector children = {};
	struct line more = { .depth = parent->depth + 1, .can_unfold = true };

	TRY(list_children(calls, view, nodes, parent, &children));
	if (view->folding == UNFOLD_ALL)
		open_above = UNFOLD_ALL_PERCENT;
	vector_for_each(child, &children) {
		more.identity = hash_mix(parent->identity + child->line.kind, 0);
		more.folded_lines += child->is_minor;
		if (child->is_minor)
			more.total += MAX(child->figures.total[AFTER], child->figures.self[AFTER]);
	}
	for (size_t i = 0; i < children.count; i++) {
		if (i == children.count - more.folded_lines && more.folded_lines > 1) {
			TRY(view_add(view, &more, false));
			if (!more.is_unfolded)
				break;
		}
		TRY(add_child(calls, view, &children.items[i], parent, open_above));
	}
	return NULL;
}

void draw_change(struct pen *pen, int width, double change, double notable, const char *unit)
{
	enum style style = change > 0 ? STYLE_HOT : STYLE_COLD;

	pen_cell(pen, fabs(change) < notable ? STYLE_DIM : style, width, ALIGN_RIGHT,
		 format_label("%+.2f%s", fabs(change) < 0.005 ? 0 : change, unit).text);
}
