#include "ui/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "base/stream.h"
#include "ui/ui.h"

#define ESCAPE_DELAY_MS 25
#define SIGNAL_STACK_SIZE (128 * KIB)
#define DEFAULT (-1)
/* With these, the terminal puts marks around pasted text, or stops doing so. */
#define MARK_PASTES "\033[?2004h"
#define MARK_NO_PASTES "\033[?2004l"

static const struct glyphs unicode_glyphs = {
	{ "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }, "…", "▼", "▲", "▸", "▾", "←", "→", "▏"
};
static const struct glyphs ascii_glyphs = {
	{ "_", ".", ",", "-", "=", "+", "*", "#" }, "..", "v", "^", "+", "-", "<-", "->", "|"
};

static const struct {
	short foreground, background;
	short rich_background; /* with 256 colours, or 0 */
	attr_t attributes, without_colour;
} palette[STYLE_COUNT] = {
	[STYLE_PLAIN] = { DEFAULT, DEFAULT, 0, A_NORMAL, A_NORMAL },
	[STYLE_DIM] = { DEFAULT, DEFAULT, 0, A_DIM, A_DIM },
	[STYLE_BOLD] = { DEFAULT, DEFAULT, 0, A_BOLD, A_BOLD },
	[STYLE_ACCENT] = { COLOR_CYAN, DEFAULT, 0, A_NORMAL, A_NORMAL },
	[STYLE_HEADING] = { COLOR_BLACK, COLOR_GREEN, 0, A_NORMAL, A_REVERSE },
	[STYLE_ORDERED] = { COLOR_BLACK, COLOR_CYAN, 0, A_NORMAL, A_REVERSE | A_BOLD },
	[STYLE_SELECTED] = { COLOR_BLACK, COLOR_CYAN, 0, A_NORMAL, A_REVERSE },
	[STYLE_LIVE] = { COLOR_GREEN, DEFAULT, 0, A_BOLD, A_BOLD },
	[STYLE_FROZEN] = { COLOR_YELLOW, DEFAULT, 0, A_BOLD | A_REVERSE, A_BOLD | A_REVERSE },
	[STYLE_WARNING] = { COLOR_YELLOW, DEFAULT, 0, A_NORMAL, A_BOLD },
	[STYLE_ERROR] = { COLOR_RED, DEFAULT, 0, A_BOLD, A_BOLD },
	[STYLE_HOT] = { COLOR_RED, DEFAULT, 0, A_BOLD, A_BOLD },
	[STYLE_WARM] = { COLOR_GREEN, DEFAULT, 0, A_NORMAL, A_NORMAL },
	[STYLE_COLD] = { COLOR_BLUE, DEFAULT, 0, A_BOLD, A_NORMAL },
	[STYLE_KERNEL] = { COLOR_MAGENTA, DEFAULT, 0, A_NORMAL, A_NORMAL },
	[STYLE_JIT] = { COLOR_GREEN, DEFAULT, 0, A_NORMAL, A_NORMAL },
	[STYLE_SCRIPT] = { COLOR_CYAN, DEFAULT, 0, A_NORMAL, A_NORMAL },
	[STYLE_MATCH] = { COLOR_WHITE, COLOR_MAGENTA, 127, A_BOLD, A_BOLD | A_UNDERLINE },
	[STYLE_FLAME_USER] = { COLOR_BLACK, COLOR_YELLOW, 215, A_NORMAL, A_NORMAL },
	[STYLE_FLAME_USER_2] = { COLOR_BLACK, COLOR_YELLOW, 222, A_NORMAL, A_NORMAL },
	[STYLE_FLAME_KERNEL] = { COLOR_BLACK, COLOR_MAGENTA, 182, A_NORMAL, A_DIM },
	[STYLE_FLAME_JIT] = { COLOR_BLACK, COLOR_GREEN, 114, A_NORMAL, A_ITALIC },
	[STYLE_FLAME_SCRIPT] = { COLOR_BLACK, COLOR_CYAN, 116, A_NORMAL, A_ITALIC },
	[STYLE_FLAME_NEUTRAL] = { COLOR_BLACK, COLOR_WHITE, 250, A_NORMAL, A_NORMAL },
	[STYLE_FLAME_GREW] = { COLOR_BLACK, COLOR_RED, 203, A_NORMAL, A_BOLD },
	[STYLE_FLAME_SHRANK] = { COLOR_BLACK, COLOR_BLUE, 75, A_NORMAL, A_DIM },
};

static const int fatal_signals[] = {
	SIGSEGV,   SIGBUS,    SIGFPE,  SIGILL, SIGABRT, SIGTRAP,
	SIGSYS,	   SIGVTALRM, SIGPROF, SIGIO,  SIGPWR,
#ifdef SIGSTKFLT
	SIGSTKFLT,
#endif
};

bool ui_is_possible(void)
{
	const char *type = getenv("TERM") ?: "";

	return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && *type && strcmp(type, "dumb") != 0;
}

/* A terminal that has no such marks ignores this. */
static void mark_pastes(int fd, bool on)
{
	stream_write_some(fd, on ? MARK_PASTES : MARK_NO_PASTES, strlen(MARK_PASTES));
}

/*
 * endwin() is not async-signal-safe, but the process is dying, and a usable shell is worth the
 * risk.
 */
static void restore_and_die(int number)
{
	endwin();			   /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
	mark_pastes(STDOUT_FILENO, false); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
	raise(number);
}

static void handle_unless_ignored(int number, void (*handler)(int))
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESETHAND | SA_ONSTACK },
			 earlier;

	if (!sigaction(number, NULL, &earlier) && earlier.sa_handler != SIG_IGN)
		sigaction(number, &action, NULL);
}

static void handle_fatal_signals(void (*handler)(int))
{
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		handle_unless_ignored(fatal_signals[i], handler);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		handle_unless_ignored(number, handler);
}

static void do_nothing(UNUSED int number)
{
}

/*
 * Unless SIGTSTP has a handler, ncurses takes it over and ignores it during each update. That
 * would discard a Ctrl-Z that the main loop, which reads it from a signalfd, has not yet seen.
 */
static void keep_suspension_from_ncurses(void)
{
	handle_unless_ignored(SIGTSTP, do_nothing);
}

static void choose_styles(struct terminal *terminal, bool colour)
{
	terminal->has_colour =
		colour && has_colors() && start_color() == OK && use_default_colors() == OK;
	for (short style = 0; style < (short)STYLE_COUNT; style++) {
		bool is_rich = COLORS >= 256 && palette[style].rich_background;

		terminal->styles[style] = palette[style].without_colour;
		if (terminal->has_colour &&
		    init_pair((short)(style + 1), palette[style].foreground,
			      (short)(is_rich ? palette[style].rich_background
					      : palette[style].background)) == OK)
			terminal->styles[style] = COLOR_PAIR(style + 1) | palette[style].attributes;
	}
}

/* A static ptop brings the description along, in a form that ncurses takes in place of a folder. */
static SCREEN *new_xterm(FILE *output)
{
#ifdef BUILT_IN_TERMINFO
	setenv("TERMINFO", BUILT_IN_TERMINFO, true);
	return newterm("xterm-256color", output, stdin);
#else
	return newterm("xterm", output, stdin);
#endif
}

struct error *terminal_open(struct terminal *terminal, bool colour, bool mouse)
{
	bool is_unicode = !strcmp(nl_langinfo(CODESET), "UTF-8");

	*terminal = (struct terminal){ .glyphs = is_unicode ? &unicode_glyphs : &ascii_glyphs,
				       .text_style = is_unicode ? TEXT_PLAIN : TEXT_ASCII,
				       .queue = WRITE_QUEUE_CLOSED };
	TRY(write_queue_open(&terminal->queue, STDOUT_FILENO, "the terminal"));
	if (tcgetattr(STDOUT_FILENO, &terminal->earlier_modes) ||
	    !(terminal->output = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w")))
		return error_system(errno, "cannot use the terminal");
	TRY_ALLOC(terminal->signal_stack = malloc(SIGNAL_STACK_SIZE));
	keep_suspension_from_ncurses();
	/*
	 * A server often lacks the entry of the terminal at the other end, and nearly all follow
	 * xterm.
	 */
	terminal->screen = newterm(NULL, terminal->output, stdin) ?: new_xterm(terminal->output);
	if (!terminal->screen)
		return error_new("the terminal type '%s' is unknown here; set TERM, or use --stdio",
				 getenv("TERM") ?: "");
	sigaltstack(&(stack_t){ .ss_sp = terminal->signal_stack, .ss_size = SIGNAL_STACK_SIZE },
		    &terminal->earlier_signal_stack);
	handle_fatal_signals(restore_and_die);
	/*
	 * Until it has been left once, ncurses writes to the terminal at each move of the cursor.
	 */
	endwin();
	refresh();
	cbreak();
	noecho();
	nonl();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	typeahead(-1);
	set_escdelay(ESCAPE_DELAY_MS);
	choose_styles(terminal, colour);
	if (mouse) {
		mousemask(BUTTON1_PRESSED | BUTTON1_RELEASED | BUTTON3_PRESSED | BUTTON4_PRESSED |
				  BUTTON5_PRESSED,
			  NULL);
		mouseinterval(0);
	}
	fflush(terminal->output);
	mark_pastes(STDOUT_FILENO, true);
	return NULL;
}

/* ncurses waits until the terminal has taken all that it writes, which after Ctrl-S is never. */
static void queue_output_of(struct terminal *terminal, int (*operation)(void))
{
	dup3(terminal->queue.fd, fileno(terminal->output), O_CLOEXEC);
	operation();
	fflush(terminal->output);
	dup3(STDOUT_FILENO, fileno(terminal->output), O_CLOEXEC);
}

void terminal_update(struct terminal *terminal)
{
	wnoutrefresh(stdscr);
	queue_output_of(terminal, doupdate);
	/* A terminal that has gone shows as the end of the input. */
	error_free(write_queue_send(&terminal->queue));
}

static void leave_screen(struct terminal *terminal)
{
	/* Turning flow control off for a moment is the one way to undo a Ctrl-S. */
	struct termios flowing = terminal->earlier_modes;

	if (stream_is_ready(STDOUT_FILENO) && !write_queue_backlog(&terminal->queue)) {
		endwin();
		mark_pastes(STDOUT_FILENO, false);
		return;
	}
	queue_output_of(terminal, endwin);
	mark_pastes(terminal->queue.fd, false);
	flowing.c_iflag &= ~IXON;
	tcsetattr(STDOUT_FILENO, TCSANOW, &flowing);
	tcsetattr(STDOUT_FILENO, TCSANOW, &terminal->earlier_modes);
	error_free(write_queue_drain(&terminal->queue));
}

void terminal_close(struct terminal *terminal)
{
	if (terminal->screen) {
		leave_screen(terminal);
		handle_fatal_signals(SIG_DFL);
		sigaltstack(&terminal->earlier_signal_stack, NULL);
		delscreen(terminal->screen);
	}
	if (terminal->output)
		fclose(terminal->output);
	if (terminal->glyphs)
		write_queue_close(&terminal->queue);
	free(terminal->signal_stack);
	buffer_deinit(&terminal->escaped);
	buffer_deinit(&terminal->shortened);
	*terminal = (struct terminal){};
}

void terminal_suspend(struct terminal *terminal)
{
	leave_screen(terminal);
	raise(SIGSTOP);
	/* Continued in the background, this waits until the job has the terminal again. */
	refresh();
	mark_pastes(STDOUT_FILENO, true);
	terminal_resize();
}

void terminal_resize(void)
{
	struct winsize size;

	if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row && size.ws_col)
		resize_term(size.ws_row, size.ws_col);
	clearok(curscr, true);
}
