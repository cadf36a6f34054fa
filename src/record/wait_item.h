/*
 * The item that makes a saved sample a wait, or a piece of one. docs/file-format.md has its layout.
 */
#pragma once

#include "record/items.h"
#include "record/wait.h"

struct wait_item {
	struct wait_facts facts;
	uint64_t age; /* It began so long before the time of its sample. */
	/* It is 0 unless it differs from the period, as in a wait that was kept by chance. */
	uint64_t length;
	bool is_unfinished;
	/* Files of ptop 0.1.0 have neither of the last two, and may go on with another wait. */
	bool tells_end;
};

void wait_item_put(struct buffer *item, const struct wait_item *wait);
/* Any bytes give a valid wait, whose resource points into them. */
struct wait_item wait_item_read(struct cursor item);
