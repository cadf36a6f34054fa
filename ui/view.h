/*
 * A view is a list of lines and a few operations; scrolling, selection, search and folding are
 * shared. Lines are made anew at each refresh, and what must outlast one is remembered by their
 * identities.
 */
#pragma once

#include "query/tree.h"
#include "ui/pen.h"

/* Unfolding stops here, which is far more than anyone scrolls through. */
#define MAX_LINES 200000

/* "Unfold all" leaves branches below this share folded. */
#define UNFOLD_ALL_PERCENT 0.5
#define NEVER_OPEN 101

struct app;

struct line {
	uint64_t identity;
	/* What it is about: the values that @row has for @keys. Without a profile, nothing. */
	const struct profile *profile;
	uint32_t row, keys;
	uint64_t self, total;
	uint32_t depth;
	uint32_t item, kind; /* the view's own */
	bool can_unfold, is_unfolded;
};

#define MAX_BINDING_KEYS 10

/* One table of these drives the keys, the help and the function bar. It ends with zeroes. */
struct binding {
	int keys[MAX_BINDING_KEYS];
	struct error *(*run)(struct app *app, int key);
	const char *label, *help;	/* with a label alone, a heading in the help */
	const char *bar_key, *bar_text; /* NULL to stay out of the function bar */
	int bar_rank;			/* on a narrow screen, the highest go first */
};

#define NO_BAR NULL, NULL, 0

struct view_type {
	const char *name;
	const struct binding *bindings; /* tried before the common ones */
	bool is_orderable;
	bool shows_stacks; /* so a filter finds a sample by any of its frames */
	struct error *(*list)(struct app *app);
	void (*draw_heading)(struct app *app, struct pen *pen);
	void (*draw_line)(struct app *app, const struct line *line, struct pen *pen);
	/* Optional: */
	uint32_t (*keys)(const struct app *app); /* for the profile */
	bool (*wants_calls)(const struct app *app);
	bool has_total_column;
	const char *(*warning)(const struct app *app); /* shown while there is no message; or "" */
	void (*draw)(struct app *app); /* everything below the heading, in place of the lines */
	void (*describe)(struct app *app, const struct line *line,
			 struct buffer *text); /* to search in */
};

enum folding { FOLD_BY_DEFAULT, FOLD_ALL, UNFOLD_ALL };

struct view {
	const struct view_type *type;
	VECTOR(struct line) lines;
	size_t selected, top;
	uint64_t chosen; /* the identity that the selection follows; 0 until the user moves it */
	enum folding folding;
	struct map folds; /* by identity, where the user chose otherwise */
};

extern const struct view_type top_view, threads_view, tree_view, flame_view, counters_view,
	diff_view, annotate_view;

/* Operations that several views share. */
uint32_t chosen_keys(const struct app *app);
uint32_t call_keys(const struct app *app);
bool always_wants_calls(const struct app *app);

void view_deinit(struct view *view);

static inline const struct line *view_selection(const struct view *view)
{
	return view->selected < view->lines.count ? &view->lines.items[view->selected] : NULL;
}

static inline const struct row *line_row(const struct line *line)
{
	return line && line->profile ? &line->profile->rows.items[line->row] : NULL;
}

/* The line of a row itself. */
struct line line_of_row(const struct profile *profile, uint32_t number);
/* Adds the line, and says in it whether it is unfolded: by the user's choice, or else @by_default.
 */
MUST_CHECK struct error *view_add(struct view *view, struct line *line, bool by_default);
/* Adds lines for the children of @node below @parent, and theirs where unfolded. */
MUST_CHECK struct error *view_add_calls(struct app *app, uint32_t node, const struct line *parent,
					double open_above);
/* After the lines were made anew: puts the selection back on its entry. */
void view_reselect(struct view *view);
void view_select(struct view *view, size_t index);
void view_draw_lines(struct app *app);
/* Draws the indentation and the fold mark. */
void view_draw_branch(const struct line *line, struct pen *pen);

/* Actions. */
struct error *view_move(struct app *app, int key);
struct error *view_fold(struct app *app, int key);
/* Enter in an outline: unfolds or folds, and at a leaf annotates. */
struct error *view_open(struct app *app, int key);
/* Selects the next line, in direction @step, that has the search text. @skip 0 tries the current
 * one. */
MUST_CHECK struct error *view_search(struct app *app, int step, size_t skip);
