/* The state of the terminal program, and what its parts call of each other. */
#pragma once

#include "query/annotation.h"
#include "query/counters.h"
#include "query/diff.h"
#include "query/timeline.h"
#include "ui/dialog.h"
#include "ui/keyboard.h"
#include "ui/ui.h"
#include "ui/view.h"
#include "ui/window.h"

enum { Y_HEADER, Y_STRIP, Y_STRIP_LABELS, Y_TABS, Y_HEADING, Y_BODY };

/* The tabs, in order, then the views that take a tab's place. */
enum view_id {
	VIEW_TOP,
	VIEW_THREADS,
	VIEW_TREE,
	VIEW_FLAME,
	VIEW_COUNTERS,
	TAB_COUNT,
	VIEW_DIFF = TAB_COUNT,
	VIEW_ANNOTATE,
	VIEW_COUNT
};

/* Each includes those before it. */
enum staleness { FRESH, STALE_SCREEN, STALE_LINES, STALE_WINDOW, STALE_PROFILE, STALE_TIMELINE };

enum prompt { PROMPT_NONE, PROMPT_FILTER, PROMPT_SEARCH };

/* A large profile that is made behind the one on screen, which has let its slices go meanwhile. */
struct successor {
	bool is_under_way;
	struct profile profile;
	struct window window;
	uint64_t epoch;
};

struct hotspot {
	int y, from, to, key;
	size_t argument;
};

/* The widths of a table's columns; 0 for one that is not shown. */
struct layout {
	int total, samples, cpus, trend;
	int keys[SORT_KEYS];
};

struct baseline {
	bool is_set;
	bool is_inverted; /* the Diff view begins with what shrank */
	bool is_implied;  /* not marked by the user, so it lasts for one comparison */
	struct time_range range;
	VECTOR(slice_vector) pins; /* for each session */
	struct profile profile;
	struct tree tree;
	struct diff diff;
};

/* A frame of the flame graph, beside its line. */
struct flame_cell {
	int x, width;
	uint32_t parent; /* a line */
	double change;	 /* of its share since the baseline */
};

struct flame {
	VECTOR(struct flame_cell) cells;
	VECTOR(uint64_t) path; /* the identities from the root to the frame that is zoomed to */
	text_vector branch;    /* the same by names, for an export */
	uint64_t matched;
};

/* A function that is being annotated; following a call stacks another on top. */
struct annotated {
	struct annotation annotation;
	uint64_t chosen; /* its selection, while another is on top */
};

#define TEXT_INPUT_SIZE 256

struct app {
	struct monitor *monitor;
	struct ui_options options;
	struct terminal terminal;
	struct keyboard keyboard;
	size_t notes_told;
	bool is_done, has_keys_waiting;

	/* What is asked. */
	struct window window;
	struct filter filter;
	event_choices events;
	size_t event;
	struct row_order order;
	enum direction tree_direction;
	char text_filter[TEXT_INPUT_SIZE], search[TEXT_INPUT_SIZE];
	size_t zooms_under_filter; /* so that Esc undoes things in the order they were done */
	bool is_comparing, hides_source;

	/* The answers. */
	enum staleness staleness;
	bool timeline_is_stale; /* while the profile is not */
	struct profile profile;
	struct tree tree;
	struct timeline timeline;
	struct baseline baseline;
	struct counter_totals counters;
	struct flame flame;
	VECTOR(struct annotated) annotated;
	VECTOR(struct thread_item) thread_items;
	uint64_t epoch, timeline_epoch; /* of the names that the answers were made with */
	bool timeline_is_behind;
	struct successor successor;
	struct time_range profile_began; /* the window that it had when it was made */
	uint64_t refreshed_at, refresh_cost;

	/* The screen. */
	struct view views[VIEW_COUNT], *view;
	enum view_id tab;
	struct layout layout;
	struct dialog dialog;
	enum prompt prompt;
	bool prompt_is_fresh, wants_centring;
	VECTOR(struct hotspot) hotspots;
	size_t clicked;	     /* the argument of the hotspot behind a KEY_CLICK */
	int drag_from;	     /* a column of the strip, or -1 */
	text_vector message; /* wrapped */
	char message_text[1024];
	enum style message_style;
	uint64_t message_until;

	uint64_t hinted_process; /* the serial of the last one said to have broken stacks */
	uint64_t next_hint;
	VECTOR(struct export_job *) exports; /* waiting for their saves, oldest first */
	size_t exports_running;
	struct error *unseen_error; /* of an export, until it has been drawn */
};

/* ui.c */
static inline void mark_stale(struct app *app, enum staleness staleness)
{
	app->staleness = MAX(app->staleness, staleness);
}

static inline struct session *first_session(const struct app *app)
{
	return app->monitor->workspace.sessions.items[0];
}

static inline bool is_sampling(const struct app *app)
{
	return app->monitor->live && !live_has_ended(app->monitor->live);
}

/* Shows a message above the function bar, for a while or until the next key. */
PRINTF(3, 4) void tell(struct app *app, enum style style, const char *format, ...);

/* refresh.c */
/* The query for what is on screen. */
struct query app_query(const struct app *app);
/* The same, narrowed to the samples that the text filter finds in the present tab. */
struct query filtered_query(const struct app *app);
struct time_range app_history(const struct app *app);
/* How much of @range was recorded and has not been evicted. */
uint64_t app_coverage(const struct app *app, struct time_range range);
/* Recomputes what is stale. What takes long is left for refresh_more(). */
MUST_CHECK struct error *refresh_model(struct app *app);
/* The same, but it waits for all that the lines depend on. */
MUST_CHECK struct error *refresh_lines(struct app *app);
/* A refresh that no key asked for. If it takes long, the old answers stay until it is done. */
MUST_CHECK struct error *refresh_unasked(struct app *app, enum staleness staleness);
/* Call before a query of the window that has no steps. */
void warn_of_wait(struct app *app);
bool refresh_is_unfinished(const struct app *app);
/* Works on it for a few milliseconds. */
MUST_CHECK struct error *refresh_more(struct app *app);
void forget_answers(struct app *app);
void choose_view(struct app *app);

/* screen.c */
void draw_screen(struct app *app);
size_t body_height(const struct app *app);
/* Makes the columns from @from to the pen clickable. */
void add_hotspot(struct app *app, const struct pen *pen, int from, int key, size_t argument);

/* header.c, strip.c */
void draw_header(struct app *app);
void draw_tabs(struct app *app);
void draw_strip(struct app *app);
/* The time that a column of the strip stands for. */
struct time_range strip_time_at(const struct app *app, int x);
/* A time since the origin: by the clock if the recording has one, else as seconds. */
struct label time_label(const struct app *app, uint64_t time, bool with_tenths);

/* keys.c */
extern const struct binding common_bindings[];
MUST_CHECK struct error *handle_key(struct app *app, int key);
bool is_movement(int key);
/* Where a movement key takes a selection; it may lie past the end. */
size_t moved_index(size_t index, int key, size_t page);

/* mouse.c, prompt.c */
MUST_CHECK struct error *handle_mouse(struct app *app, struct mouse mouse);
MUST_CHECK struct error *handle_prompt_key(struct app *app, int key);
MUST_CHECK struct error *handle_paste(struct app *app);
struct error *open_filter(struct app *app, int key);
struct error *search(struct app *app, int key);

/* columns.c */
void layout_columns(struct app *app, int used, bool with_figures);
void draw_ordering_heading(struct app *app, struct pen *pen, int width, enum alignment alignment,
			   const char *text, unsigned order);
void draw_share(struct pen *pen, uint64_t part, uint64_t whole);
void draw_total(struct pen *pen, uint64_t part, uint64_t whole);
void draw_cpus(struct pen *pen, const struct usage *usage, uint64_t period);
void draw_key_headings(struct app *app, struct pen *pen);
void draw_key_cells(struct app *app, const struct line *line, struct pen *pen);
/* The name of a line as a node of a tree, and then its object if there is room. */
void draw_caption(const struct line *line, struct pen *pen);
bool line_contains(const struct line *line, const char *text);
const char *object_label(const char *dso);

#define SHARE_WIDTH 8
#define CPUS_WIDTH 7

/* view_threads.c: a process goes by the name of its main thread, as long as that is known. */
struct string *process_name(const struct comm *comm);

/* Actions, by file. */
struct error *move_window(struct app *app, int key); /* rewind.c */
struct error *jump_to_spike(struct app *app, int key);
struct error *resize_window(struct app *app, int key);
void freeze(struct app *app);
struct error *toggle_freeze(struct app *app, int key);
struct error *count_from_now(struct app *app, int key);
struct error *mark_baseline(struct app *app, int key);
struct error *unmark_baseline(struct app *app, int key);
struct error *toggle_comparison(struct app *app, int key);
void stop_comparing(struct app *app);
void drop_baseline(struct app *app);
struct error *zoom_to_selection(struct app *app, int key); /* zoom.c */
struct error *drill_down(struct app *app, int key);
struct error *back_up(struct app *app, int key);
/* Calls @use with the selected line's value of @key; where it has several, after a choice. */
MUST_CHECK struct error *with_subject(struct app *app, enum sort_key key, subject_action *use);
struct error *start_stack_copies(struct app *app, int key); /* stack_copies.c */
void hint_at_broken_stacks(struct app *app);
struct error *show_help(struct app *app, int key); /* info.c */
struct error *show_row_info(struct app *app, int key);
struct error *show_command_output(struct app *app, int key); /* command_output.c */
void trim_command_output(const struct app *app);
struct error *save_history(struct app *app, int key); /* saving.c */
struct error *choose_export(struct app *app, int key);
void handle_saved(struct app *app, struct save_result *result);
/* Waits for them, and returns the failure that the screen has not shown. */
MUST_CHECK struct error *finish_exports(struct app *app);
void leave_flame_zoom(struct app *app);			    /* view_flame.c */
struct error *annotate_selection(struct app *app, int key); /* view_annotate.c */
void close_annotation(struct app *app);
