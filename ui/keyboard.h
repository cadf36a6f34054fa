/* Keys and mouse reports, whichever way the terminal spells them. */
#pragma once

#include "ui/terminal.h"

#define KEY_ESCAPE 27
#define KEY_RETURN '\r'
#define CONTROL(letter) ((letter)&0x1f)

enum {
	KEY_SGR_MOUSE = KEY_MAX + 1000,
	KEY_X10_MOUSE,
	KEY_UNKNOWN_SEQUENCE,
	/* What a click becomes, by what it lands on. */
	KEY_CLICK_LINE,
	KEY_CLICK_HEADING,
	KEY_CLICK_TAB,
	KEY_CLICK_DIALOG,
};

enum mouse_action {
	MOUSE_OTHER,
	MOUSE_PRESS,
	MOUSE_RELEASE,
	MOUSE_RIGHT_PRESS,
	MOUSE_WHEEL_UP,
	MOUSE_WHEEL_DOWN
};

struct mouse {
	enum mouse_action action;
	int x, y;
};

/* Call once the terminal is open. */
void keyboard_init(void);
/* The next key, or ERR. Enter and Backspace have one code each. KEY_MOUSE comes with @mouse. */
int keyboard_read(struct mouse *mouse);
