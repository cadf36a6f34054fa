/* "Did you mean": the known word nearest to a mistyped one. */
#pragma once

#include "base/macros.h"

#define SUGGESTION_LONGEST 96

struct suggestion {
	const char *typed;
	size_t distance;
	char hint[SUGGESTION_LONGEST + 24]; /* "; did you mean 'x'?", or "" if nothing was near */
};

static inline struct suggestion suggestion_for(const char *typed)
{
	return (struct suggestion){ .typed = typed, .distance = SIZE_MAX };
}

void suggestion_consider(struct suggestion *suggestion, const char *known);
