/*
 * A view is a list of lines and a table of operations; scrolling, selection, search and folding are
 * shared. Each kind of view is a struct that begins with struct view, and keeps the rest to itself.
 * Lines are made anew whenever the answer or the scope has changed, and what must outlast that is
 * remembered by their identities.
 */
#pragma once

#include "query/tree.h"
#include "ui/canvas.h"
#include "ui/message.h"
#include "ui/scope.h"

/* Unfolding stops here, which is far more than anyone scrolls through. */
#define MAX_LINES 200000

/* "Unfold all" leaves branches below this share folded. */
#define UNFOLD_ALL_PERCENT 0.5
#define NEVER_OPEN 101
/* Lines below this share are folded into one, where there are several. */
#define MINOR_PERCENT 0.5
/* A small line is not folded away if it has this much of a caller that the user has unfolded. */
#define MINOR_OF_PARENT 20

struct view;

struct line {
	uint64_t identity;
	/* What it is about: the values that @row has for @keys. Without a profile, nothing. */
	const struct profile *profile;
	uint32_t row, keys;
	uint64_t self, total;
	uint32_t depth;
	uint32_t item, kind; /* the view's own */
	bool can_unfold, is_unfolded;
	/* If not 0, it stands for so many small lines, which the view need not draw. */
	uint32_t folded_lines;
};

struct view_type {
	const char *name;
	size_t size;	   /* of the struct that begins with the view */
	bool shows_stacks; /* so a filter finds a sample by any of its frames */
	/*
	 * Appends to the lines. The answer's profile is counted, but may lack the detail asked for.
	 */
	struct error *(*list)(struct view *view);
	void (*draw_heading)(struct view *view, struct pen *pen);
	void (*draw_line)(struct view *view, const struct line *line, struct pen *pen);

	/* The rest are optional. These three say what it needs of the answer. */
	uint32_t (*keys)(const struct view *view);
	enum detail (*detail)(const struct view *view);
	bool (*ends_in_calls)(const struct view *view); /* as in struct query */
	/*
	 * Without this they do; else the detail may only fill in figures, and a key need not wait
	 * for it.
	 */
	bool (*lines_need_detail)(const struct view *view);
	/*
	 * Sets the request's action to ACTION_NONE if it has dealt with it, or to one to do
	 * instead.
	 */
	struct error *(*act)(struct view *view, struct request *request);
	/* Everything below the heading, in place of the lines. */
	void (*draw)(struct view *view);
	/* The text of a line to search in, if that is not its row's. */
	void (*describe)(struct view *view, const struct line *line, struct buffer *text);
	const char *(*warning)(
		const struct view *view); /* shown while there is no message; or "" */
	const char *why_empty;
	bool heading_is_fixed; /* it holds no figures, so it can be drawn before any are counted */
	/* Lets go of what it holds of the sessions, when its lines go. */
	void (*release)(struct view *view);
	void (*deinit)(struct view *view);
};

/* What all views work with. */
struct view_context {
	const struct scope *scope;
	const struct answer *answer;
	struct canvas *canvas;
	struct message *message;
};

enum folding { FOLD_BY_DEFAULT, FOLD_ALL, UNFOLD_ALL };

#define MAX_COMPARED_LINES 256

/* Shortening is slow, so one drawing does it once for each line to find those that look alike. */
struct shortened_symbols {
	int width;			     /* 0 until the hashes are made */
	uint64_t hashes[MAX_COMPARED_LINES]; /* from the top line; 0 for a symbol that fits */
};

struct view {
	const struct view_type *type;
	const struct scope *scope;
	const struct answer *answer;
	const struct profile *profile; /* the answer's */
	struct canvas *canvas;
	struct message *message;

	VECTOR(struct line) lines;
	struct tree tree; /* over the profile; it lasts as long as the lines */
	size_t selected, top;
	uint64_t chosen; /* the identity that the selection follows; 0 until the user moves it */
	enum folding folding;
	struct map folds; /* by identity, where the user chose otherwise */
	struct shortened_symbols shortened;
};

MUST_CHECK struct error *view_new(const struct view_type *type, struct view_context context,
				  struct view **view);
/* Accepts NULL. */
void view_free(struct view *view);

/* Lines point into the answer, so they must go or be made anew whenever its serial changes. */
void view_clear(struct view *view);
/* After a failure it has no lines. */
MUST_CHECK struct error *view_list(struct view *view);
/* The view's own meaning of the request, or else the shared one; see view_type.act. */
MUST_CHECK struct error *view_act(struct view *view, struct request *request);
/*
 * Selects the next line, in direction @step, that has the search text. @skip 0 tries this one too.
 */
MUST_CHECK struct error *view_search(struct view *view, int step, size_t skip);

static inline const struct line *view_selection(const struct view *view)
{
	return view->selected < view->lines.count ? &view->lines.items[view->selected] : NULL;
}

static inline const struct row *line_row(const struct line *line)
{
	return line && line->profile ? &line->profile->rows.items[line->row] : NULL;
}

/* The rest is for the views themselves. */

uint32_t view_chosen_keys(const struct view *view);
/* The same with the keys that name a function. */
uint32_t view_call_keys(const struct view *view);
enum detail view_needs_calls(const struct view *view);
/* An act for outlines: Enter unfolds or folds, and at a leaf annotates. */
MUST_CHECK struct error *view_act_as_outline(struct view *view, struct request *request);

/* The line of a row itself. */
struct line line_of_row(const struct profile *profile, uint32_t number);
bool line_contains(const struct line *line, const char *text);
/* Adds the line, and notes in it whether it is unfolded: as the user chose, or else @by_default. */
MUST_CHECK struct error *view_add(struct view *view, struct line *line, bool by_default);
/* Adds lines for the children of @node below @parent, and theirs where unfolded. */
MUST_CHECK struct error *view_add_calls(struct view *view, uint32_t node, const struct line *parent,
					double open_above);
void view_select(struct view *view, size_t index);
void view_draw_lines(struct view *view);
/* Draws the indentation and the fold mark. */
void view_draw_branch(const struct line *line, struct pen *pen);
