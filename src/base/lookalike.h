/*
 * Names that differ only in their numbers, such as worker-1 and worker-2. Their pattern has a * for
 * each number that is not the same in all of them.
 */
#pragma once

#include "base/buffer.h"

/* This is equal for names that look alike. */
uint64_t hash_without_numbers(const char *text);
/*
 * Widens @pattern, which begins as a copy of one name, so that @name fits it too. It becomes empty
 * if more than numbers differ.
 */
void pattern_widen(struct buffer *pattern, const char *name);
bool name_fits_pattern(const char *name, const char *pattern);
