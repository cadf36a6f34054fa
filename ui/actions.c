#include "ui/actions.h"

#include "ui/keyboard.h"

const struct binding bindings[] = {
	{ ACTION_HELP, .keys = { KEY_F(1), 'h', '?' } },

	{ .label = "Answers" },
	{ ACTION_FINDINGS, .keys = { '!' }, .label = "!",
	  .help = "what stands out in the window; Enter shows the evidence" },
	{ ACTION_MEASURE, .keys = { 'A', KEY_F(2) }, .label = "A F2",
	  .help = "a menu of all that can be measured, any event included" },

	{ .label = "Rows" },
	{ ACTION_UP, .keys = { KEY_UP, 'k' }, .label = "arrows j k",
	  .help = "move; also PgUp, PgDn, Home, End and the mouse" },
	{ ACTION_DOWN, .keys = { KEY_DOWN, 'j' } },
	{ ACTION_PAGE_UP, .keys = { KEY_PPAGE } },
	{ ACTION_PAGE_DOWN, .keys = { KEY_NPAGE } },
	{ ACTION_FIRST, .keys = { KEY_HOME, 'g' } },
	{ ACTION_LAST, .keys = { KEY_END, 'G' } },
	{ ACTION_RIGHT, .keys = { KEY_RIGHT }, .label = "Right Left",
	  .help = "unfold or fold a row's calls; E and C all rows'" },
	{ ACTION_LEFT, .keys = { KEY_LEFT } },
	{ ACTION_UNFOLD_ALL, .keys = { 'E' } },
	{ ACTION_FOLD_ALL, .keys = { 'C' } },
	{ ACTION_SEARCH, .keys = { KEY_F(3) }, .label = "F3 n N",
	  .help = "search; next and previous match" },
	{ ACTION_NEXT_MATCH, .keys = { 'n' } },
	{ ACTION_PREVIOUS_MATCH, .keys = { 'N' } },
	{ ACTION_FILTER, .keys = { KEY_F(4), '/' }, .label = "/ F4",
	  .help = "filter the rows; their shares stay as they were" },
	{ ACTION_TOGGLE_SORT_KEY, .keys = { '1', '2', '3', '4', '5', '6', '7', '8', '9' },
	  .label = "1 to 9", .help = "sort key: comm pid tid dso sym srcline cpu cgroup trace" },
	{ ACTION_SORT_MENU, .keys = { KEY_F(6) }, .label = "F6",
	  .help = "a menu of these, cmdline, container, user, state and more" },
	{ ACTION_ORDER_BY_PREVIOUS, .keys = { '<' }, .label = "< > I",
	  .help = "order by another column; invert" },
	{ ACTION_ORDER_BY_NEXT, .keys = { '>' } },
	{ ACTION_INVERT, .keys = { 'I' } },
	{ ACTION_HIDE_KERNEL, .keys = { 'K' }, .label = "K U",
	  .help = "hide samples in the kernel; in user code" },
	{ ACTION_HIDE_USER, .keys = { 'U' } },
	{ ACTION_FOLD_KERNEL, .keys = { 'F' }, .label = "F",
	  .help = "charge the kernel's time to the user function above it" },
	{ ACTION_FOLD_LIBRARIES, .keys = { 'O' }, .label = "O",
	  .help = "charge libraries and runtimes to the program's own code" },
	{ ACTION_TOGGLE_INLINES, .keys = { 'L' }, .label = "L",
	  .help = "show inlined functions as frames" },
	{ ACTION_TOGGLE_NATIVE, .keys = { 'y' }, .label = "y",
	  .help = "a runtime's frames, or the native ones below them" },

	{ .label = "Time" },
	{ ACTION_FREEZE, .keys = { ' ', 'f' }, .label = "Space f",
	  .help = "freeze, or go on; sampling never stops" },
	{ ACTION_SAVE_WINDOW, .keys = { 's' }, .label = "s S",
	  .help = "freeze and save the window; save the whole history" },
	{ ACTION_SAVE_HISTORY, .keys = { 'S' } },
	{ ACTION_EARLIER, .keys = { '[' }, .label = "[ ]",
	  .help = "move the window a step; or drag on the strip" },
	{ ACTION_LATER, .keys = { ']' } },
	{ ACTION_PREVIOUS_SPIKE, .keys = { '{' }, .label = "{ }",
	  .help = "go to the previous or next spike" },
	{ ACTION_NEXT_SPIKE, .keys = { '}' } },
	{ ACTION_GO_TO_TIME, .keys = { 'T' }, .label = "T", .help = "go to a time, such as 03:00" },
	{ ACTION_WIDEN, .keys = { '+', '=' }, .label = "+ -",
	  .help = "widen or narrow the window" },
	{ ACTION_NARROW, .keys = { '-' } },
	{ ACTION_COUNT_FROM_NOW, .keys = { 'z' }, .label = "z", .help = "start counting from now" },
	{ ACTION_CYCLE_STRIP, .keys = { 'r' }, .label = "r",
	  .help = "the strip shows CPU time, waits or resident memory" },
	{ ACTION_MARK_BASELINE, .keys = { 'm' }, .label = "m",
	  .help = "mark the window as the baseline" },
	{ ACTION_DROP_BASELINE, .keys = { 'M' }, .label = "M", .help = "drop the baseline" },
	{ ACTION_COMPARE, .keys = { 'x' }, .label = "x",
	  .help = "what changed since the baseline, or the time before" },

	{ .label = "Detail" },
	{ ACTION_OPEN, .keys = { KEY_RETURN }, .label = "Enter",
	  .help = "drill down: process, thread, then instructions" },
	{ ACTION_BACK, .keys = { KEY_ESCAPE, KEY_BACKSPACE }, .label = "Esc",
	  .help = "back up; Backspace too" },
	{ ACTION_ZOOM_TO_PROCESS, .keys = { 'p' }, .label = "p t c d",
	  .help = "zoom to the row's process, thread, comm, object" },
	{ ACTION_ZOOM_TO_THREAD, .keys = { 't' } },
	{ ACTION_ZOOM_TO_COMM, .keys = { 'c' } },
	{ ACTION_ZOOM_TO_OBJECT, .keys = { 'd' } },
	{ ACTION_ZOOM_TO_FAMILY, .keys = { 'P' }, .label = "P",
	  .help = "zoom to the process with all its descendants" },
	{ ACTION_ANNOTATE, .keys = { 'a' }, .label = "a",
	  .help = "annotate: source lines and instructions" },
	{ ACTION_INFO, .keys = { 'i' }, .label = "i",
	  .help = "everything about the row, and why it may have no name" },
	{ ACTION_COPY_STACKS, .keys = { 'D' }, .label = "D",
	  .help = "DWARF stacks for the row's process" },
	{ ACTION_ASK_JVM, .keys = { 'J' }, .label = "J",
	  .help = "ask a Java that ptop cannot read for its names" },

	{ .label = "Waiting" },
	{ ACTION_CYCLE_WAITING, .keys = { 'w' }, .label = "w",
	  .help = "CPU time, waiting, or both; the first press starts sampling waits" },
	{ ACTION_TOGGLE_IDLE, .keys = { 'W' }, .label = "W",
	  .help = "unfold or fold the threads that are idle" },
	{ ACTION_BLAME, .keys = { 'u' }, .label = "u",
	  .help = "the causes of the row's waits; Enter goes to the thread" },

	{ .label = "Memory, calls" },
	{ ACTION_CYCLE_MEMORY, .keys = { 'R' }, .label = "R",
	  .help = "who grows the memory; again offers to probe for unfreed blocks" },
	{ ACTION_TIME_CALLS, .keys = { 'l' }, .label = "l",
	  .help = "time the calls of the row's function, by probes" },
	{ ACTION_TOGGLE_SLOW_CALLS, .keys = { 'Z' }, .label = "Z",
	  .help = "only what the slow calls did; x compares them with the rest" },

	{ .label = "Other" },
	{ ACTION_NEXT_VIEW, .keys = { '\t' }, .label = "Tab",
	  .help = "next view; Shift-Tab the previous" },
	{ ACTION_PREVIOUS_VIEW, .keys = { KEY_BTAB } },
	{ ACTION_NEXT_EVENT, .keys = { 'e' }, .label = "e", .help = "next event" },
	{ ACTION_EXPORT, .keys = { 'X' }, .label = "X", .help = "export what is on screen" },
	{ ACTION_COMMAND_OUTPUT, .keys = { 'o' }, .label = "o",
	  .help = "what the COMMAND has printed" },
	{ ACTION_REDRAW, .keys = { CONTROL('L') } },

	/* What single views add, or give a meaning of their own. */
	{ ACTION_OPEN, .views = IN_VIEW(VIEW_THREADS), .label = "Enter",
	  .help = "unfold or fold; on a symbol, annotate" },
	{ ACTION_INVERT, .keys = { 'b' }, .views = IN_VIEW(VIEW_TREE), .label = "b I",
	  .help = "top-down or bottom-up" },
	{ ACTION_OPEN, .views = IN_VIEW(VIEW_TREE), .label = "Enter",
	  .help = "unfold or fold; at a leaf, annotate" },
	{ ACTION_UP, .views = IN_VIEW(VIEW_FLAME), .label = "arrows",
	  .help = "to the caller, the widest callee, or a neighbour" },
	{ ACTION_OPEN, .views = IN_VIEW(VIEW_FLAME), .label = "Enter",
	  .help = "zoom to the frame, as a click does; Esc zooms out. User code is orange, the "
		  "kernel violet, JIT code green, runtimes cyan; after x, red grew and blue "
		  "shrank" },
	{ ACTION_OPEN, .views = IN_VIEW(VIEW_COUNTERS), .label = "Enter",
	  .help = "show or hide the split by CPU" },
	{ ACTION_ORDER_BY_NEXT, .views = IN_VIEW(VIEW_DIFF), .label = "< >",
	  .help = "rank by where changes begin, or by Self" },
	{ ACTION_INVERT, .views = IN_VIEW(VIEW_DIFF), .label = "I",
	  .help = "begin with what shrank, or with what grew" },
	{ ACTION_OPEN, .views = IN_VIEW(VIEW_CALLS), .label = "Enter",
	  .help = "what that call did, or all calls from that length up" },
	{ ACTION_TOGGLE_SLOW_CALLS, .views = IN_VIEW(VIEW_CALLS), .label = "Z",
	  .help = "what the calls from that length up did; on a function, the slowest 1%" },
	{ ACTION_TIME_CALLS, .views = IN_VIEW(VIEW_CALLS), .label = "l",
	  .help = "remove the probes" },
	{ ACTION_NEXT_MATCH, .views = IN_VIEW(VIEW_ANNOTATE), .label = "n N H",
	  .help = "the next hot instruction, the previous, the hottest" },
	{ ACTION_HOTTEST, .keys = { 'H' }, .views = IN_VIEW(VIEW_ANNOTATE) },
	{ ACTION_OPEN, .keys = { KEY_RIGHT }, .views = IN_VIEW(VIEW_ANNOTATE), .label = "Enter",
	  .help = "follow a call or jump; Esc comes back from a call" },
	{ ACTION_BACK, .keys = { KEY_LEFT }, .views = IN_VIEW(VIEW_ANNOTATE) },
	{ ACTION_TOGGLE_SOURCE, .keys = { 'v' }, .views = IN_VIEW(VIEW_ANNOTATE), .label = "v",
	  .help = "source lines on or off" },

	{ ACTION_QUIT, .keys = { KEY_F(10), 'q' }, .label = "q F10", .help = "quit" },
};

const size_t binding_count = ARRAY_SIZE(bindings);

struct request request_for_key(int key, enum view_id view)
{
	struct request common = {};

	for (const struct binding *binding = bindings; binding < bindings + binding_count;
	     binding++) {
		for (size_t i = 0; i < MAX_BINDING_KEYS && binding->keys[i]; i++) {
			if (binding->keys[i] == key && binding_is_for(binding, view))
				return (struct request){ binding->action, i };
			if (binding->keys[i] == key && !binding->views)
				common = (struct request){ binding->action, i };
		}
	}
	return common;
}

size_t moved_index(size_t index, enum action movement, size_t page)
{
	switch (movement) {
	case ACTION_UP:
		return saturating_sub(index, 1);
	case ACTION_DOWN:
		return index + 1;
	case ACTION_PAGE_UP:
		return saturating_sub(index, page);
	case ACTION_PAGE_DOWN:
		return index + page;
	case ACTION_FIRST:
		return 0;
	case ACTION_LAST:
		return SIZE_MAX;
	default:
		return index;
	}
}
