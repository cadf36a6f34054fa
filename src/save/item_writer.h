/*
 * A saved sample has its native chain, which is all that perf reads. Its items tells how the chain
 * that ptop shows differs from that, and defines each script function where it is first needed.
 */
#pragma once

#include "history/history.h"
#include "record/items.h"

#define MAX_SAVED_CMDLINE 8192

/* All zeroes is ready for a new file. */
struct item_writer {
	struct buffer bytes; /* of the sample at hand; the caller empties it */
	struct buffer item, steps;
	struct map script_numbers; /* + 1, by the mapping's serial */
};

void item_writer_deinit(struct item_writer *writer);
/* These hold for the sample's process from then on. @job may be NULL. */
void items_add_cmdline(struct item_writer *writer, const struct string *job, bool with_cmdline);
void items_add_rss(struct item_writer *writer, struct residence residence, uint64_t now);
/* The wait began @age nanoseconds before the time of the sample. */
void items_add_wait(struct item_writer *writer, const struct wait_facts *facts, uint64_t age);
/* Adds at most about @room bytes, and marks the chain as cut if it needs more. */
MUST_CHECK struct error *items_add_shown_chain(struct item_writer *writer,
					       const struct stacks *stacks, uint32_t shown,
					       uint32_t native, size_t room);
