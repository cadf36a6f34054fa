/*
 * Under tmux and ssh, TERM often describes another terminal than the one that sends the keys. A
 * sequence that ncurses does not know would arrive as Esc and a few letters, each of which is a
 * command here.
 */
#include "ui/keyboard.h"

#include "base/clock.h"

#define REST_OF_REPORT_MS 50
#define LONGEST_SEQUENCE 32
#define KEY_DELETE 127
/* A paste whose text stops coming for this long is over, in case its closing mark was lost. */
#define MARKED_PASTE_PAUSE SECOND
#define UNMARKED_PASTE_PAUSE (50 * MILLISECOND)
/* Nobody types this many different keys between two looks at the keyboard. */
#define DISTINCT_KEYS_OF_PASTE 10

void keyboard_init(void)
{
	static const struct {
		const char *sequence;
		int key;
	} spellings[] = {
		{ "\033[<", KEY_SGR_MOUSE },	{ "\033[M", KEY_X10_MOUSE },
		{ "\033[A", KEY_UP },		{ "\033[B", KEY_DOWN },
		{ "\033[C", KEY_RIGHT },	{ "\033[D", KEY_LEFT },
		{ "\033[Z", KEY_BTAB },		{ "\033[H", KEY_HOME },
		{ "\033OH", KEY_HOME },		{ "\033[1~", KEY_HOME },
		{ "\033[F", KEY_END },		{ "\033OF", KEY_END },
		{ "\033[4~", KEY_END },		{ "\033OP", KEY_F(1) },
		{ "\033[11~", KEY_F(1) },	{ "\033OR", KEY_F(3) },
		{ "\033[13~", KEY_F(3) },	{ "\033OS", KEY_F(4) },
		{ "\033[14~", KEY_F(4) },	{ "\033[200~", KEY_PASTE_BEGIN },
		{ "\033[201~", KEY_PASTE_END },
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

/*
 * The button, column and row follow: as three bytes above 32, or in decimal with M or m at the end.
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

static int read_key(struct mouse *mouse)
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

static bool is_text(int key)
{
	return (key >= ' ' && key <= UINT8_MAX) || key == KEY_RETURN || key == '\t';
}

/* Reads on to the first key that is no text. A mouse report is then still there at its turn. */
static void read_burst(struct keyboard *keyboard)
{
	int key;

	keyboard->burst_size = keyboard->burst_taken = 0;
	while (keyboard->burst_size < MAX_PASTE && (key = read_key(&keyboard->mouse)) != ERR) {
		keyboard->burst[keyboard->burst_size++] = key;
		if (!is_text(key))
			break;
	}
}

/* For terminals that do not mark a paste: several words or lines, and too varied for typing. */
static bool burst_is_paste(const struct keyboard *keyboard)
{
	bool is_seen[UINT8_MAX + 1] = {};
	size_t distinct = 0, breaks = 0;

	for (size_t i = 0; i < keyboard->burst_size && is_text(keyboard->burst[i]); i++) {
		distinct += !is_seen[keyboard->burst[i]];
		breaks += keyboard->burst[i] == ' ' ||
			  (keyboard->burst[i] == KEY_RETURN && i + 1 < keyboard->burst_size);
		is_seen[keyboard->burst[i]] = true;
	}
	return distinct >= DISTINCT_KEYS_OF_PASTE && breaks;
}

static int take_paste(struct keyboard *keyboard)
{
	size_t length = 0;
	bool is_first_line = true;

	for (; keyboard->burst_taken < keyboard->burst_size &&
	       is_text(keyboard->burst[keyboard->burst_taken]);
	     keyboard->burst_taken++) {
		int key = keyboard->burst[keyboard->burst_taken];

		is_first_line &= key >= ' ';
		if (is_first_line)
			keyboard->paste[length++] = (char)key;
	}
	keyboard->paste[length] = '\0';
	return KEY_PASTE;
}

/* The next key, and whether it is the first of several that came together. */
static int next_key(struct keyboard *keyboard, bool *begins_burst)
{
	*begins_burst = keyboard->burst_taken == keyboard->burst_size;
	if (*begins_burst)
		read_burst(keyboard);
	return keyboard->burst_taken < keyboard->burst_size
		       ? keyboard->burst[keyboard->burst_taken++]
		       : ERR;
}

int keyboard_read(struct keyboard *keyboard)
{
	bool begins_burst;
	int key;

	while ((key = next_key(keyboard, &begins_burst)) != ERR) {
		uint64_t now = clock_now();

		if (key == KEY_PASTE_END) {
			keyboard->is_in_paste = false;
			keyboard->paste_ends = 0;
		} else if (now < keyboard->paste_ends) {
			keyboard->paste_ends = now + (keyboard->is_in_paste ? MARKED_PASTE_PAUSE
									    : UNMARKED_PASTE_PAUSE);
		} else if (key == KEY_PASTE_BEGIN) {
			keyboard->is_in_paste = true;
			keyboard->paste_ends = now + MARKED_PASTE_PAUSE;
			read_burst(keyboard);
			return take_paste(keyboard);
		} else if (begins_burst && burst_is_paste(keyboard)) {
			keyboard->is_in_paste = false;
			keyboard->paste_ends = now + UNMARKED_PASTE_PAUSE;
			keyboard->burst_taken = 0;
			return take_paste(keyboard);
		} else {
			break;
		}
	}
	return key;
}
