/*
 * A saved sample has its native chain, which is all that perf reads. An item tells how the chain
 * that ptop shows differs from that, and others define each script function where it is first
 * needed.
 */
#pragma once

#include "history/history.h"
#include "record/span_items.h"
#include "record/wait_item.h"

#define MAX_SAVED_CMDLINE 8192

/* All zeroes is ready for a new file. */
struct item_writer {
	struct buffer bytes; /* of the sample at hand; the caller empties it */
	struct buffer item, steps;
	struct map script_numbers; /* + 1, by the function's serial */
};

void item_writer_deinit(struct item_writer *writer);
/* These two hold for the sample's process from then on. Either string may be NULL. */
void items_add_cmdline(struct item_writer *writer, const struct string *user,
		       const struct string *cmdline);
/* The change came @age nanoseconds before the time of the sample. */
void items_add_rss(struct item_writer *writer, uint64_t age, uint64_t before, uint64_t after);
void items_add_wait(struct item_writer *writer, const struct wait_item *wait);
void items_add_allocation(struct item_writer *writer, struct allocation_item allocation);
void items_add_call(struct item_writer *writer, struct call_item call);
/* Adds at most about @room bytes, and marks the chain as cut if it needs more. */
MUST_CHECK struct error *items_add_shown_chain(struct item_writer *writer,
					       const struct stacks *stacks, uint32_t shown,
					       uint32_t native, size_t room);
