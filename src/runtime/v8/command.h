#pragma once

#include "base/vector.h"

/* This is prepare_command() for node, whether it is run by itself or as a script's interpreter. */
MUST_CHECK struct error *node_command_of(char *const *argv, bool is_read, text_vector *words);
