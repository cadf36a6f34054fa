#include "ui/function_bar.h"

#include "ui/growth.h"
#include "ui/waiting.h"

#define LOWEST_RANK 9

/* What holds for the screen. The bits below these tell the view in front. */
enum condition {
	SAMPLING = 1 << VIEW_COUNT,
	SEEKS = SAMPLING << 1,
	FROZEN = SAMPLING << 2,
	COMPARING = SAMPLING << 3,
	CAN_BACK_UP = SAMPLING << 4,
	WAITS = SAMPLING << 5,
	WALL_TIME = SAMPLING << 6, /* It comes with WAITS, as the next does. */
	CAUSES = SAMPLING << 7,
	BYTES = SAMPLING << 8,
	HAS_WAITS = SAMPLING << 9,
	HAS_BYTES = SAMPLING << 10,
	HARDLY_RUNS = SAMPLING << 11,
	GROWS = SAMPLING << 12,
	HAS_EVENTS = SAMPLING << 13, /* There are several. */
};

#define TOP IN_VIEW(VIEW_TOP)
#define THREADS IN_VIEW(VIEW_THREADS)
#define TREE IN_VIEW(VIEW_TREE)
#define FLAME IN_VIEW(VIEW_FLAME)
#define COUNTERS IN_VIEW(VIEW_COUNTERS)
#define DIFF IN_VIEW(VIEW_DIFF)
#define CALLS IN_VIEW(VIEW_CALLS)
#define ANNOTATE IN_VIEW(VIEW_ANNOTATE)
#define NO_ROWS (COUNTERS | CALLS | ANNOTATE)

struct offer {
	enum action action;
	const char *key, *text;
	int rank;	       /* Room goes to the lowest number first. */
	unsigned when, unless; /* All of the first must hold, and none of the second. */
};

/* These are in the order of the bar. Of neighbours with one action, the first that applies counts.
 */
static const struct offer offers[] = {
	{ ACTION_HELP, "?", "Help", .rank = 0 },
	{ ACTION_FINDINGS, "!", "Why", .rank = 0 },

	{ ACTION_FREEZE, "Space", "Live", 1, .when = FROZEN | SAMPLING },
	{ ACTION_FREEZE, "Space", "Now", 1, .when = FROZEN | SEEKS },
	{ ACTION_FREEZE, "Space", "All", 1, .when = FROZEN },
	{ ACTION_FREEZE, "Space", "Freeze", 6, .when = SAMPLING },
	{ ACTION_GO_TO_TIME, "T", "Time", 3, .when = SEEKS, .unless = ANNOTATE },
	{ ACTION_PREVIOUS_SPIKE, "{", "Spike", 4, .unless = ANNOTATE | BYTES },
	{ ACTION_EARLIER, "[ ]", "Move", 7, .unless = ANNOTATE },
	{ ACTION_COMPARE, "x", "Diff", 2, .when = FROZEN, .unless = COMPARING | NO_ROWS },
	{ ACTION_COMPARE, "x", "Diff", 7, .unless = COMPARING | NO_ROWS },
	{ ACTION_MARK_BASELINE, "m", "Mark", 6, .when = COMPARING },

	{ ACTION_BLAME, "u", "Cause", 1, .when = WAITS, .unless = CAUSES | NO_ROWS },
	{ ACTION_OPEN, "Enter", "Follow", 3, .when = ANNOTATE },
	{ ACTION_OPEN, "Enter", "CPUs", 3, .when = COUNTERS },
	{ ACTION_OPEN, "Enter", "Fold", 5, .when = THREADS },
	{ ACTION_OPEN, "Enter", "Fold", 5, .when = TREE },
	{ ACTION_OPEN, "Enter", "Zoom", 3, .when = FLAME },
	{ ACTION_OPEN, "Enter", "Thread", 2, .when = CAUSES },
	{ ACTION_OPEN, "Enter", "Drill", 5, .when = FROZEN },
	{ ACTION_OPEN, "Enter", "Drill", .rank = 3 },
	{ ACTION_BACK, "Esc", "Back", 2, .when = CAN_BACK_UP },
	{ ACTION_ORDER_BY_NEXT, ">", "Order", 4, .when = TOP },
	{ ACTION_ORDER_BY_NEXT, ">", "Order", 3, .when = DIFF },
	{ ACTION_INVERT, "b", "Invert", 2, .when = TREE },
	{ ACTION_INVERT, "I", "Invert", 5, .when = DIFF },
	{ ACTION_TOGGLE_SLOW_CALLS, "Z", "Slow", 1, .when = CALLS },
	{ ACTION_TIME_CALLS, "l", "Stop", 1, .when = CALLS | SAMPLING },
	{ ACTION_NEXT_MATCH, "n", "Next hot", 1, .when = ANNOTATE },
	{ ACTION_TOGGLE_SOURCE, "v", "Source", 2, .when = ANNOTATE },
	{ ACTION_ANNOTATE, "a", "Code", 1, .unless = NO_ROWS },
	{ ACTION_INFO, "i", "Info", 1, .unless = NO_ROWS },
	{ ACTION_FOLD_LIBRARIES, "O", "Own", 8, .unless = NO_ROWS },
	{ ACTION_FILTER, "/", "Filter", 7, .unless = ANNOTATE },
	{ ACTION_SEARCH, "F3", "Search", .rank = 9 },
	{ ACTION_SORT_MENU, "F6", "Sort", 8, .unless = NO_ROWS },

	{ ACTION_CYCLE_WAITING, "w", "CPU", 3, .when = WALL_TIME, .unless = NO_ROWS },
	{ ACTION_CYCLE_WAITING, "w", "Both", 3, .when = WAITS, .unless = NO_ROWS },
	{ ACTION_CYCLE_WAITING, "w", "Waits", 1, .when = HARDLY_RUNS },
	{ ACTION_CYCLE_WAITING, "w", "Waits", 4, .when = HAS_WAITS, .unless = NO_ROWS },
	{ ACTION_CYCLE_WAITING, "w", "Waits", 6, .when = SAMPLING, .unless = NO_ROWS },
	{ ACTION_CYCLE_MEMORY, "R", "Memory", 1, .when = GROWS },
	{ ACTION_CYCLE_MEMORY, "R", "Memory", 6, .when = HAS_BYTES, .unless = BYTES | NO_ROWS },
	{ ACTION_NEXT_EVENT, "e", "Event", 5, .when = HAS_EVENTS, .unless = HAS_WAITS | ANNOTATE },
	{ ACTION_NEXT_EVENT, "e", "Event", 4, .when = HAS_EVENTS | BYTES, .unless = ANNOTATE },
	{ ACTION_MEASURE, "A", "Measure", 4, .when = SAMPLING,
	  .unless = FROZEN | WAITS | ANNOTATE },
	{ ACTION_MEASURE, "A", "Measure", 7, .when = SAMPLING },

	{ ACTION_SAVE_WINDOW, "s", "Save", 2, .when = FROZEN | SAMPLING },
	{ ACTION_SAVE_WINDOW, "s", "Save", .rank = 6 },
	{ ACTION_EXPORT, "X", "Export", 4, .when = FLAME },
	{ ACTION_EXPORT, "X", "Export", 8, .unless = NO_ROWS },
	{ ACTION_NEXT_VIEW, "Tab", "View", 3, .unless = ANNOTATE },
	{ ACTION_QUIT, "q", "Quit", .rank = 0 },
};

static unsigned conditions_of(const struct view *front, bool is_on_detour)
{
	const struct scope *scope = front->scope;
	const struct event *event = scope_event(scope);
	bool is_narrowed = scope->filter.zooms.count || *scope->text_filter ||
			   scope->filter.blame || scope->filter.slower_than;
	const struct {
		enum condition condition;
		bool holds;
	} facts[] = {
		{ SAMPLING, scope_is_sampling(scope) },
		{ FROZEN, scope->window.is_frozen },
		{ COMPARING, scope->is_comparing },
		{ CAN_BACK_UP, is_on_detour || is_narrowed || scope->is_comparing },
		{ WAITS, event_has_waits(event) },
		{ WALL_TIME, event->unit == UNIT_WALL_NANOSECONDS },
		{ CAUSES, scope->filter.blame },
		{ BYTES, event_has_bytes(event) },
		{ HAS_WAITS, scope_has_unit(scope, UNIT_WAIT_NANOSECONDS) },
		{ HAS_BYTES, scope_has_unit(scope, UNIT_RESIDENT_BYTES) },
		{ HARDLY_RUNS, *waiting_hint(scope, front->profile).text },
		{ GROWS, *growth_hint(scope).text },
		{ SEEKS, scope_seeks(scope) },
		{ HAS_EVENTS, scope->events.count > 1 },
	};
	unsigned conditions = 0;

	for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
		conditions |= facts[i].holds ? facts[i].condition : 0;
	return conditions;
}

/* Lists the offers that apply, and gives their number. */
static size_t find_offers(unsigned conditions, const struct offer **found)
{
	size_t count = 0;

	for (const struct offer *offer = offers; offer < offers + ARRAY_SIZE(offers); offer++) {
		bool applies = !(offer->when & ~conditions) && !(offer->unless & conditions);

		if (applies && (!count || found[count - 1]->action != offer->action))
			found[count++] = offer;
	}
	return count;
}

static int gap(void)
{
	return COLS >= 120;
}

static int width_of(const struct offer *offer)
{
	return gap() + (int)(strlen(offer->key) + strlen(offer->text)) + 2;
}

void draw_function_bar(const struct view *front, enum view_id id, bool is_on_detour)
{
	const struct offer *found[ARRAY_SIZE(offers)];
	bool has_room[ARRAY_SIZE(offers)] = {};
	size_t count = find_offers(
		IN_VIEW(id) | conditions_of(front, is_on_detour || id == VIEW_ANNOTATE), found);
	struct pen pen = canvas_pen(front->canvas, LINES - 1);
	int room = COLS + 1; /* The last needs no space after it. */

	for (int rank = 0; rank <= LOWEST_RANK; rank++) {
		for (size_t i = 0; i < count; i++) {
			if (found[i]->rank != rank || width_of(found[i]) > room)
				continue;
			has_room[i] = true;
			room -= width_of(found[i]);
		}
	}
	for (size_t i = 0; i < count; i++) {
		int from = pen.x;

		if (!has_room[i])
			continue;
		pen_printf(&pen, STYLE_PLAIN, "%*s%s", gap(), "", found[i]->key);
		pen_printf(&pen, STYLE_SELECTED, " %s", found[i]->text);
		pen_fill(&pen, STYLE_SELECTED, pen.x + 1);
		canvas_add_hotspot(front->canvas, &pen, from, found[i]->action, 0);
	}
	pen_fill(&pen, STYLE_SELECTED, COLS);
}
