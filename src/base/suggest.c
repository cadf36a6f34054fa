#include "base/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Edits that turn one word into the other, ignoring case; swapping two neighbours is one edit. */
static size_t distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	uint8_t cost[SUGGESTION_LONGEST + 1][SUGGESTION_LONGEST + 1];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}

			bool differ = tolower((unsigned char)a[i - 1]) !=
				      tolower((unsigned char)b[j - 1]);
			int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

			best = MIN(best, cost[i - 1][j - 1] + differ);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *known)
{
	size_t typed_length = strlen(suggestion->typed), known_length = strlen(known);

	if (typed_length > SUGGESTION_LONGEST || known_length > SUGGESTION_LONGEST)
		return;

	size_t edits = distance(suggestion->typed, typed_length, known, known_length);
	bool is_part = typed_length >= 4 && strstr(known, suggestion->typed);

	if (edits < suggestion->distance && (is_part || edits <= MIN((typed_length + 2) / 3, 3))) {
		suggestion->distance = edits;
		snprintf(suggestion->hint, sizeof(suggestion->hint), "; did you mean '%s'?", known);
	}
}
