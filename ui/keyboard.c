/*
 * Under tmux and ssh, TERM often describes another terminal than the one that sends the keys. A
 * sequence that ncurses does not know would arrive as Esc and a few letters, each of which is a
 * command here.
 */
#include "ui/keyboard.h"

#define REST_OF_REPORT_MS 50
#define LONGEST_SEQUENCE 32
#define KEY_DELETE 127

void keyboard_init(void)
{
	static const struct {
		const char *sequence;
		int key;
	} spellings[] = {
		{ "\033[<", KEY_SGR_MOUSE }, { "\033[M", KEY_X10_MOUSE }, { "\033[A", KEY_UP },
		{ "\033[B", KEY_DOWN },	     { "\033[C", KEY_RIGHT },	  { "\033[D", KEY_LEFT },
		{ "\033[Z", KEY_BTAB },	     { "\033[H", KEY_HOME },	  { "\033OH", KEY_HOME },
		{ "\033[1~", KEY_HOME },     { "\033[F", KEY_END },	  { "\033OF", KEY_END },
		{ "\033[4~", KEY_END },	     { "\033OP", KEY_F(1) },	  { "\033[11~", KEY_F(1) },
		{ "\033OR", KEY_F(3) },	     { "\033[13~", KEY_F(3) },	  { "\033OS", KEY_F(4) },
		{ "\033[14~", KEY_F(4) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		define_key(spellings[i].sequence, 0);
		define_key(spellings[i].sequence, spellings[i].key);
	}
}

static enum mouse_action action_of(int button, bool is_release)
{
	enum {
		LEFT = 0,
		RIGHT = 2,
		ANY_RELEASED = 3,
		MODIFIERS = 4 | 8 | 16,
		WHEEL_UP = 64,
		WHEEL_DOWN = 65
	};

	switch (button & ~MODIFIERS) {
	case LEFT:
		return is_release ? MOUSE_RELEASE : MOUSE_PRESS;
	case RIGHT:
		return is_release ? MOUSE_OTHER : MOUSE_RIGHT_PRESS;
	case ANY_RELEASED:
		return MOUSE_RELEASE;
	case WHEEL_UP:
		return MOUSE_WHEEL_UP;
	case WHEEL_DOWN:
		return MOUSE_WHEEL_DOWN;
	default:
		return MOUSE_OTHER;
	}
}

/* The button, column and row follow: as three bytes above 32, or in decimal with M or m at the end.
 */
static struct mouse read_report(bool is_decimal)
{
	int fields[3] = {}, byte = 0;

	timeout(REST_OF_REPORT_MS);
	for (size_t i = 0; i < ARRAY_SIZE(fields) && byte != ERR; i++) {
		if (!is_decimal)
			fields[i] = (byte = getch()) - ' ';
		while (is_decimal && (byte = getch()) >= '0' && byte <= '9')
			fields[i] = MIN(fields[i] * 10 + byte - '0', INT16_MAX);
	}
	timeout(0);
	return (struct mouse){ byte == ERR ? MOUSE_OTHER
					   : action_of(fields[0], is_decimal && byte == 'm'),
			       fields[1] - 1, fields[2] - 1 };
}

/* After an Esc: drops the rest of a control sequence if a whole one is waiting. */
static bool skip_sequence(void)
{
	int bytes[LONGEST_SEQUENCE], byte = getch();
	size_t count = 0;

	for (bool goes_on = byte == '[' || byte == 'O'; byte != ERR;
	     goes_on = byte >= ' ' && byte < '@') {
		bytes[count++] = byte;
		if (count > 1 && byte >= '@' && byte <= '~')
			return true;
		if (!goes_on || count == LONGEST_SEQUENCE)
			break;
		byte = getch();
	}
	while (count)
		ungetch(bytes[--count]);
	return false;
}

int keyboard_read(struct mouse *mouse)
{
	int key = getch();

	switch (key) {
	case KEY_SGR_MOUSE:
	case KEY_X10_MOUSE:
		*mouse = read_report(key == KEY_SGR_MOUSE);
		return KEY_MOUSE;
	case KEY_MOUSE:
		*mouse = (struct mouse){};
		return key;
	case KEY_ESCAPE:
		return skip_sequence() ? KEY_UNKNOWN_SEQUENCE : key;
	case '\n':
	case KEY_ENTER:
		return KEY_RETURN;
	case KEY_DELETE:
	case '\b':
		return KEY_BACKSPACE;
	default:
		return key;
	}
}
