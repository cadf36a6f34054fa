/*
 * Everything that the user can ask for has a name here. One table, in actions.c, gives each its
 * keys and its line in the help. No other code looks at a key,
 * except to type it into a prompt.
 */
#pragma once

#include "base/macros.h"

/* The tabs, in order, then the views that take a tab's place. */
enum view_id {
	VIEW_TOP,
	VIEW_THREADS,
	VIEW_TREE,
	VIEW_FLAME,
	VIEW_COUNTERS,
	TAB_COUNT,
	VIEW_DIFF = TAB_COUNT,
	VIEW_CALLS,
	VIEW_ANNOTATE,
	VIEW_COUNT
};

#define IN_VIEW(view) (1u << (view))

/* Some come with a number, which the comment names. */
enum action {
	ACTION_NONE,

	/* These only move the selection. */
	ACTION_UP,
	ACTION_DOWN,
	ACTION_PAGE_UP,
	ACTION_PAGE_DOWN,
	ACTION_FIRST,
	ACTION_LAST,

	ACTION_LEFT,
	ACTION_RIGHT,
	ACTION_UNFOLD_ALL,
	ACTION_FOLD_ALL,
	ACTION_SELECT_LINE, /* the line */
	ACTION_SEARCH,
	ACTION_NEXT_MATCH,
	ACTION_PREVIOUS_MATCH,
	ACTION_FILTER,
	ACTION_TOGGLE_SORT_KEY, /* the key */
	ACTION_SORT_MENU,
	ACTION_ORDER_BY_PREVIOUS,
	ACTION_ORDER_BY_NEXT,
	ACTION_ORDER_BY, /* as in struct row_order */
	ACTION_INVERT,
	ACTION_HIDE_KERNEL,
	ACTION_HIDE_USER,
	ACTION_TOGGLE_INLINES,
	ACTION_TOGGLE_NATIVE,
	ACTION_FOLD_KERNEL,
	ACTION_FOLD_LIBRARIES,
	ACTION_CYCLE_STRIP,
	ACTION_ZOOM_TO_FAMILY,
	ACTION_CYCLE_WAITING,
	ACTION_TOGGLE_IDLE,
	ACTION_BLAME,
	ACTION_CYCLE_MEMORY,
	ACTION_TIME_CALLS,
	ACTION_TOGGLE_SLOW_CALLS,

	ACTION_FREEZE,
	ACTION_SAVE_WINDOW,
	ACTION_SAVE_HISTORY,
	ACTION_EARLIER,
	ACTION_LATER,
	ACTION_PREVIOUS_SPIKE,
	ACTION_NEXT_SPIKE,
	ACTION_GO_TO_TIME,
	ACTION_WIDEN,
	ACTION_NARROW,
	ACTION_COUNT_FROM_NOW,
	ACTION_MARK_BASELINE,
	ACTION_DROP_BASELINE,
	ACTION_COMPARE,

	ACTION_OPEN,
	ACTION_BACK,
	ACTION_ZOOM_TO_PROCESS,
	ACTION_ZOOM_TO_THREAD,
	ACTION_ZOOM_TO_COMM,
	ACTION_ZOOM_TO_OBJECT,
	ACTION_ANNOTATE,
	ACTION_HOTTEST,
	ACTION_TOGGLE_SOURCE,
	ACTION_INFO,
	ACTION_COPY_STACKS,
	ACTION_ASK_JVM,

	ACTION_NEXT_VIEW,
	ACTION_PREVIOUS_VIEW,
	ACTION_SHOW_TAB, /* the tab */
	ACTION_NEXT_EVENT,
	ACTION_FINDINGS,
	ACTION_MEASURE,
	ACTION_EXPORT,
	ACTION_COMMAND_OUTPUT,
	ACTION_CHOOSE, /* the entry of a menu */
	ACTION_HELP,
	ACTION_REDRAW,
	ACTION_QUIT,
};

struct request {
	enum action action;
	size_t number;
};

#define MAX_BINDING_KEYS 9

struct binding {
	enum action action;
	int keys[MAX_BINDING_KEYS]; /* a request's number is the position of its key here */
	unsigned views;		    /* a bit for each view that it is for; 0 for all */
	const char *label,
		*help; /* without a label, it is not in the help; without help, a heading */
};

/* In the order of the help. */
extern const struct binding bindings[];
extern const size_t binding_count;

/* A binding of the view's own comes before a common one. */
struct request request_for_key(int key, enum view_id view);

static inline bool binding_is_for(const struct binding *binding, enum view_id view)
{
	return binding->views & IN_VIEW(view);
}

static inline bool is_movement(enum action action)
{
	return action >= ACTION_UP && action <= ACTION_LAST;
}

/* Where a movement takes a selection; it may lie past the end. */
size_t moved_index(size_t index, enum action movement, size_t page);
