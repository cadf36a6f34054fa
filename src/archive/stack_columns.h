/*
 * All stacks of a history as one tree, in the columns of sums. The frames come first, each with a
 * list of the frames that it calls. Then each stack, callers first, is only the number of returns
 * since the one before and its rank in such a list. Both are small, so a stack takes a few bits.
 */
#pragma once

#include "archive/loader.h"
#include "archive/sums.h"

/*
 * Writes the stacks of the loader's session, and sets @numbers to the number of each, from 1, by
 * its id. The sums begin at @start.
 */
MUST_CHECK struct error *stack_columns_write(struct buffer *columns, struct loader *loader,
					     uint64_t start, u32_vector *numbers);

struct read_frame {
	struct frame_key key;
	uint32_t first_callee; /* in the reader's list; the next frame's ends this one's */
	uint32_t alone;	       /* the stack that has only this frame, once one has needed it */
};

struct read_stack {
	uint32_t frame;
	uint32_t id; /* It is 0 if only the frame is loaded. */
};

struct stack_path_step {
	uint32_t number, frame;
	uint64_t hash;
};

/*
 * All zeroes, with a loader and a limit, is ready. It reads the sums of one segment after another.
 */
struct stack_reader {
	struct loader *loader;
	/* Once the history has so many stacks, a new one keeps only its innermost frame. */
	uint32_t max_stacks;
	bool cuts_all;		   /* Known stacks keep no more than that either. */
	struct sampled_maps *maps; /* Every frame is in these. */
	struct map mapped;

	struct cursor *columns;
	VECTOR(struct read_frame)
	frames; /* The first stands before every root, and the last is none. */
	u32_vector callees;
	VECTOR(struct read_stack) stacks; /* by number */
	VECTOR(struct stack_path_step) path;
};

void stack_reader_deinit(struct stack_reader *reader);
/* Reads the frames. The @binaries are those of the trailer, and @head converts its times. */
MUST_CHECK struct error *stack_reader_begin(struct stack_reader *reader, struct cursor *columns,
					    const struct open_head *head,
					    const binary_vector *binaries);

static inline bool stack_reader_has_more(const struct stack_reader *reader)
{
	return reader->columns[SUMS_RANKS].left;
}

MUST_CHECK struct error *stack_reader_step(struct stack_reader *reader);
/* Gives the history's stack for a number of the file, without a reference. It fails for 0. */
MUST_CHECK struct error *stack_reader_get(struct stack_reader *reader, uint64_t number,
					  uint32_t *stack);

/* Whether that stack lacks its callers because of the limit. */
static inline bool stack_reader_has_cut(const struct stack_reader *reader, uint64_t number)
{
	return !reader->stacks.items[number].id && !reader->loader->session->options.leaves_only;
}
