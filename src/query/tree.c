#include "query/tree.h"

void tree_deinit(struct tree *tree)
{
	vector_free(&tree->nodes);
	vector_free(&tree->trails);
	free(tree->node_of_row);
	free(tree->calls_by_row);
	free(tree->row_starts);
	*tree = (struct tree){};
}

/* The first call that a trail goes on to, or 0. A group's root is no caller. */
static uint32_t first_step(const struct call *calls, uint32_t at, enum direction direction)
{
	if (direction == TO_CALLEES)
		return calls[at].first_child;
	return calls[calls[at].parent].parent ? calls[at].parent : 0;
}

static void add_weight(const struct call *calls, struct tree_node *node, struct trail trail)
{
	const struct call *weighed =
		&calls[node->direction == TO_CALLEES ? trail.at : trail.origin];

	node->self += weighed->self;
	if (node->direction == TO_CALLEES || weighed->is_outermost)
		node->total += weighed->total;
	node->has_children = node->has_children || first_step(calls, trail.at, node->direction);
	node->trail_count++;
}

static struct error *add_start(struct tree *tree, struct tree_node node, const uint32_t *starts,
			       size_t count, uint32_t *number)
{
	const struct call *calls = tree->profile->calls.items;

	node.first_trail = tree->trails.count;
	TRY(vector_reserve(&tree->trails, tree->trails.count + count));
	for (size_t i = 0; i < count; i++) {
		struct trail trail = { starts[i], starts[i] };

		/* The callees of a recursive call are found below the outer one. */
		if (node.direction == TO_CALLEES && calls[trail.at].parent &&
		    !calls[trail.at].is_outermost)
			continue;
		add_weight(calls, &node, trail);
		tree->trails.items[tree->trails.count++] = trail;
	}
	*number = tree->nodes.count;
	return vector_push(&tree->nodes, node);
}

struct error *tree_add_root(struct tree *tree, uint32_t *node)
{
	const struct profile *profile = tree->profile;
	uint32_t start =
		profile->scan.query.keys & ~FRAME_KEYS ? 0 : profile->calls.items[0].first_child;

	return add_start(tree, (struct tree_node){ .direction = TO_CALLEES }, &start, 1, node);
}

/* A counting sort, after which row R has calls_by_row[row_starts[R]] up to [row_starts[R + 1]]. */
static struct error *index_calls(struct tree *tree)
{
	const struct profile *profile = tree->profile;

	TRY_ALLOC(tree->calls_by_row =
			  tree->calls_by_row ?: calloc(profile->calls.count, sizeof(uint32_t)));
	TRY_ALLOC(tree->row_starts = calloc(profile->rows.count + 2, sizeof(uint32_t)));
	for (uint32_t i = 1; i < profile->calls.count; i++)
		tree->row_starts[profile->calls.items[i].row + 2]++;
	for (size_t row = 0; row < profile->rows.count; row++)
		tree->row_starts[row + 2] += tree->row_starts[row + 1];
	for (uint32_t i = 1; i < profile->calls.count; i++)
		tree->calls_by_row[tree->row_starts[profile->calls.items[i].row + 1]++] = i;
	return NULL;
}

struct error *tree_add_row(struct tree *tree, uint32_t row, enum direction direction,
			   uint32_t *node)
{
	if (!tree->row_starts)
		TRY(index_calls(tree));
	return add_start(tree, (struct tree_node){ .row = row, .direction = direction },
			 tree->calls_by_row + tree->row_starts[row],
			 tree->row_starts[row + 1] - tree->row_starts[row], node);
}

/*
 * Runs twice over the steps from @parent: first to weigh its children, then to file their trails.
 */
static struct error *follow_trails(struct tree *tree, struct tree_node parent, bool is_filing)
{
	const struct call *calls = tree->profile->calls.items;

	for (uint32_t i = 0; i < parent.trail_count; i++) {
		struct trail trail = tree->trails.items[parent.first_trail + i];

		for (trail.at = first_step(calls, trail.at, parent.direction); trail.at;
		     trail.at = parent.direction == TO_CALLEES ? calls[trail.at].next_sibling : 0) {
			uint32_t *number = &tree->node_of_row[calls[trail.at].row];

			if (!*number) {
				*number = tree->nodes.count;
				TRY(vector_push(
					&tree->nodes,
					(struct tree_node){ .row = calls[trail.at].row,
							    .direction = parent.direction }));
			}

			struct tree_node *child = &tree->nodes.items[*number];

			if (is_filing)
				tree->trails.items[child->first_trail + child->trail_count++] =
					trail;
			else
				add_weight(calls, child, trail);
		}
	}
	return NULL;
}

static int compare_nodes(const void *left, const void *right, void *context)
{
	const struct profile *profile = context;
	const struct tree_node *a = left, *b = right;

	if (a->total != b->total)
		return COMPARE(b->total, a->total);
	return row_compare_keys(profile, &profile->rows.items[a->row], profile,
				&profile->rows.items[b->row]);
}

struct error *tree_expand(struct tree *tree, uint32_t number)
{
	struct tree_node parent = tree->nodes.items[number];
	size_t trails = tree->trails.count;

	if (parent.is_expanded)
		return NULL;
	TRY_ALLOC(tree->node_of_row =
			  tree->node_of_row
				  ?: calloc(tree->profile->rows.count + 1, sizeof(uint32_t)));
	parent.first_child = tree->nodes.count;
	TRY(follow_trails(tree, parent, false));
	parent.child_count = tree->nodes.count - parent.first_child;

	struct tree_node *children = tree->nodes.items + parent.first_child;

	for (uint32_t i = 0; i < parent.child_count; i++) {
		children[i].first_trail = trails;
		trails += TAKE_OR(children[i].trail_count, 0);
	}
	TRY(vector_reserve(&tree->trails, trails));
	tree->trails.count = trails;
	TRY(follow_trails(tree, parent, true));
	for (uint32_t i = 0; i < parent.child_count; i++)
		tree->node_of_row[children[i].row] = 0;
	qsort_r(children, parent.child_count, sizeof(*children), compare_nodes,
		(void *)tree->profile);
	parent.is_expanded = true;
	tree->nodes.items[number] = parent;
	return NULL;
}
