/* Typing a filter or a search into the scope, which applies as it is typed; or a time or an event.
 */
#pragma once

#include "ui/pen.h"
#include "ui/scope.h"

enum prompt_kind { PROMPT_NONE, PROMPT_FILTER, PROMPT_SEARCH, PROMPT_TIME, PROMPT_EVENT };

/* All zeroes is closed. */
struct prompt {
	enum prompt_kind kind;
	bool is_fresh; /* typing replaces what an earlier prompt left, and Backspace edits it */
	char text[MAX_QUESTION_TEXT]; /* of a time or an event */
};

void prompt_open(struct prompt *prompt, struct scope *scope, enum prompt_kind kind);
/* False for a key that is no part of typing. Enter and Esc close the prompt. */
bool prompt_type(struct prompt *prompt, struct scope *scope, int key);
void draw_prompt(const struct prompt *prompt, const struct scope *scope, struct pen *pen);
