/* Node.js names its compiled code only if it is told to when it starts. */
#pragma once

#include "base/vector.h"

/*
 * If @argv runs node, by itself or as a script's interpreter, gives the words that run it with that
 * flag, and NULL after them. Else leaves @words empty.
 */
MUST_CHECK struct error *node_command_of(char *const *argv, text_vector *words);
