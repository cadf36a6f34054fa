/* The terminal: taking it over, giving it back whatever happens, and its colours and characters. */
#pragma once

#include <curses.h>
#include <signal.h>
#include <termios.h>

#include "base/text.h"
#include "base/write_queue.h"

enum style {
	STYLE_PLAIN,
	STYLE_DIM,
	STYLE_BOLD,
	STYLE_ACCENT,
	STYLE_HEADING,
	STYLE_ORDERED, /* the heading that the rows are ordered by */
	STYLE_SELECTED,
	STYLE_LIVE,
	STYLE_FROZEN,
	STYLE_WARNING,
	STYLE_ERROR,
	STYLE_HOT,
	STYLE_WARM,
	STYLE_COLD,
	STYLE_KERNEL,
	STYLE_JIT,
	STYLE_SCRIPT,
	STYLE_MATCH,
	STYLE_FLAME_USER,
	STYLE_FLAME_USER_2,
	STYLE_FLAME_KERNEL,
	STYLE_FLAME_JIT,
	STYLE_FLAME_SCRIPT,
	STYLE_FLAME_NEUTRAL,
	STYLE_FLAME_GREW,
	STYLE_FLAME_SHRANK,
	STYLE_COUNT,
};

#define BAR_LEVELS 8

struct glyphs {
	const char *bars[BAR_LEVELS];
	const char *ellipsis, *descending, *ascending, *folded, *unfolded, *caller, *callee, *edge;
};

struct terminal {
	SCREEN *screen;
	FILE *output; /* for ncurses; its descriptor leads to the queue during an update */
	struct write_queue queue; /* what the terminal has not taken yet */
	struct termios earlier_modes;
	const struct glyphs *glyphs;
	enum text_style text_style;
	attr_t styles[STYLE_COUNT];
	bool has_colour;
	void *signal_stack;
	stack_t earlier_signal_stack;
	struct buffer escaped, shortened; /* scratch for drawing */
};

MUST_CHECK struct error *terminal_open(struct terminal *terminal, bool colour, bool mouse);
void terminal_close(struct terminal *terminal);
/* Gives the terminal back and stops the process, as Ctrl-Z asks; returns when it is continued. */
void terminal_suspend(struct terminal *terminal);
/* Shows what has been drawn. It never waits: the caller sends the rest of the queue later. */
void terminal_update(struct terminal *terminal);
void terminal_resize(void);
