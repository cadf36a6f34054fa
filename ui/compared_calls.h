/* Lines of call trees with their figures in both the window and the baseline. */
#pragma once

#include "query/diff.h"
#include "ui/view.h"

#define CHANGE_WIDTH 9

/* The item of a line is the position of one of these. */
struct compared_line {
	uint64_t self[SIDES], total[SIDES];
	enum beginning_kind begins;
};

/* All zeroes is empty. The window's tree is the view's own. */
struct compared_calls {
	struct tree baseline_tree;
	VECTOR(struct compared_line) lines;
	bool orders_by_change; /* Otherwise the heaviest call comes first. */
};

/* The same node in the tree of each side, or NO_TREE_NODE. */
struct node_pair {
	uint32_t of[SIDES];
};

#define NO_TREE_NODE UINT32_MAX

/* Call it whenever the view's lines go. It leaves @calls ready for the next ones. */
void compared_calls_clear(struct compared_calls *calls);

/* These need the calls of both profiles. A row is NULL on a side that lacks it. */
MUST_CHECK struct error *compared_calls_root(struct compared_calls *calls, struct view *view,
					     struct node_pair *nodes);
MUST_CHECK struct error *compared_calls_of_row(struct compared_calls *calls, struct view *view,
					       const struct change *change,
					       enum direction direction, struct node_pair *nodes);
/* As view_add_calls(), and with the calls that only the baseline has. */
MUST_CHECK struct error *compared_calls_add(struct compared_calls *calls, struct view *view,
					    struct node_pair nodes, const struct line *parent,
					    double open_above);

/* Gives the line of the row of @change, for the caller to add to the view. */
MUST_CHECK struct error *compared_calls_line(struct compared_calls *calls, const struct diff *diff,
					     const struct change *change, struct line *line);

/* In points. @periods is the self or the total of a line. */
double change_of_share(const struct view *view, const uint64_t periods[SIDES]);
/* It is dim if it is smaller than @notable, and else red for growth and blue for decline. */
void draw_change(struct pen *pen, int width, double change, double notable, const char *unit);
