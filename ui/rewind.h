/* Moving the window through time, and the baseline. */
#pragma once

#include "ui/message.h"
#include "ui/scope.h"

void rewind_freeze(struct scope *scope);
void rewind_toggle_freeze(struct scope *scope);
void rewind_step(struct scope *scope, struct message *message, bool forward);
void rewind_resize(struct scope *scope, bool wider);
MUST_CHECK struct error *rewind_to_spike(struct scope *scope, struct message *message,
					 const struct timeline *timeline, bool forward);
/* To FROM,TO; or to a time, with the length that the window has. */
MUST_CHECK struct error *rewind_to_time(struct scope *scope, const char *text);
void rewind_count_from_now(struct scope *scope, struct message *message);

MUST_CHECK struct error *baseline_mark(struct scope *scope, struct message *message);
void baseline_drop(struct scope *scope, struct message *message);
/* Without a marked baseline, it takes the time around the window. */
MUST_CHECK struct error *comparison_start(struct scope *scope, struct message *message,
					  const struct timeline *timeline);
/* Moves a baseline that nobody marked along with the window. */
void comparison_follow(struct scope *scope, const struct timeline *timeline);
void comparison_stop(struct scope *scope);
