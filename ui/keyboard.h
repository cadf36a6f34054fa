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
	KEY_PASTE_BEGIN,
	KEY_PASTE_END,
	KEY_PASTE, /* text that was pasted, which must not be taken for keys */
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

#define MAX_PASTE 255

/* All zeroes is a keyboard at rest. */
struct keyboard {
	struct mouse mouse;	   /* of the last KEY_MOUSE */
	char paste[MAX_PASTE + 1]; /* the start of the first line of the last KEY_PASTE */
	bool is_in_paste;
	uint64_t paste_ends;  /* unless more of it comes */
	int burst[MAX_PASTE]; /* keys that were read ahead, to tell typing from a paste */
	size_t burst_size, burst_taken;
};

/* Call once the terminal is open. */
void keyboard_init(void);
/* The next key, or ERR. Enter and Backspace have one code each. */
int keyboard_read(struct keyboard *keyboard);
