/*
 * A saved sample has its native chain, which is all that perf reads. Its annex tells how the chain
 * that ptop shows differs from that, and defines each script function where it is first needed.
 */
#pragma once

#include "history/history.h"
#include "record/annex.h"

#define MAX_SAVED_JOB 8192

/* All zeroes is ready for a new file. */
struct annex_writer {
	struct buffer bytes; /* of the sample at hand; the caller empties it */
	struct buffer item, steps;
	struct map script_numbers; /* + 1, by the mapping's serial */
};

void annex_writer_deinit(struct annex_writer *writer);
/* These hold for the sample's process from then on. @job may be NULL. */
void annex_add_job(struct annex_writer *writer, const struct string *job, bool with_cmdline);
void annex_add_residence(struct annex_writer *writer, struct residence residence, uint64_t now);
/* The wait began @age nanoseconds before the time of the sample. */
void annex_add_wait(struct annex_writer *writer, const struct wait_facts *facts, uint64_t age);
/* Adds at most about @room bytes, and marks the chain as cut if it needs more. */
MUST_CHECK struct error *annex_add_shown_chain(struct annex_writer *writer,
					       const struct stacks *stacks, uint32_t shown,
					       uint32_t native, size_t room);
