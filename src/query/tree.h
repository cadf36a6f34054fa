/*
 * Call trees over a profile, top-down or bottom-up. A node's children are worked out when they are
 * first asked for, so the cost follows what is shown.
 */
#pragma once

#include "query/profile.h"

enum direction { TO_CALLEES, TO_CALLERS };

struct tree_node {
	uint32_t row; /* meaningless in the node that tree_add_root() gives */
	enum direction direction;
	/*
	 * Towards callers, these are the parts of the starting row's self and total that came this
	 * way.
	 */
	uint64_t self, total;
	uint32_t first_child,
		child_count; /* consecutive nodes, heaviest first; see tree_expand() */
	bool is_expanded, has_children;
	uint32_t first_trail, trail_count;
};

/* One of the calls that a node stands for, and the call from which the walk to it began. */
struct trail {
	uint32_t at, origin;
};

/*
 * Start with all zeroes but the profile, which must have its calls. Adding nodes moves the others.
 */
struct tree {
	const struct profile *profile;
	VECTOR(struct tree_node) nodes;
	VECTOR(struct trail) trails;
	uint32_t *node_of_row; /* scratch */
	uint32_t *calls_by_row, *row_starts;
};

void tree_deinit(struct tree *tree);

/* The whole profile, top-down. Its children are the groups, if the query has keys for any. */
MUST_CHECK struct error *tree_add_root(struct tree *tree, uint32_t *node);
MUST_CHECK struct error *tree_add_row(struct tree *tree, uint32_t row, enum direction direction,
				      uint32_t *node);
MUST_CHECK struct error *tree_expand(struct tree *tree, uint32_t node);

static inline const struct row *tree_row(const struct tree *tree, uint32_t node)
{
	return &tree->profile->rows.items[tree->nodes.items[node].row];
}
