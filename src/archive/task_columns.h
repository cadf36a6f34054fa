/*
 * The tasks and the contexts of sums. The tasks are the forks, names and exits of the segments in
 * their order, so that a thread which goes on from earlier sums stays one thread.
 */
#pragma once

#include "archive/loader.h"
#include "archive/sums.h"
#include "base/table.h"

/* All zeroes, with its first three fields, is ready. */
struct task_writer {
	const struct session *session;
	struct buffer *columns;
	uint64_t start;		 /* of the sums */
	struct map comms, texts; /* their numbers, by their addresses */
	u32_vector numbers;	 /* of the contexts, by their ids */
	struct table contexts;	 /* what has been written of them */
};

void task_writer_deinit(struct task_writer *writer);
/* Writes all tasks of the session. Call it first. */
MUST_CHECK struct error *task_writer_begin(struct task_writer *writer);
/* Numbers count from 1. */
uint32_t task_writer_comm(const struct task_writer *writer, const struct comm *comm);
/* Writes the context if it is new. */
MUST_CHECK struct error *task_writer_context(struct task_writer *writer, uint32_t id,
					     uint32_t *number);

struct read_comm {
	struct comm *comm; /* It is held. */
	bool is_stand_in;
};

struct read_context {
	uint32_t id;
	uint32_t event;
	uint32_t long_waits; /* as long_waits_to_keep() gives it, or 0 */
	bool is_stand_in;
	uint64_t each; /* the mean period of its last sum */
};

/*
 * All zeroes, with a loader and a limit, is ready. It reads the sums of one segment after another.
 */
struct task_reader {
	struct loader *loader;
	/*
	 * Once the machine has so many bytes, a process that begins and ends within one file gets
	 * no tasks of its own. A stand-in without a pid takes the samples of all those of one name.
	 */
	size_t max_bytes;
	struct map stand_ins; /* held, by the hash of the name */

	VECTOR(struct read_comm) comms;
	VECTOR(struct read_context) contexts; /* Their ids last as long as the history. */
	VECTOR(struct string *) texts;
};

void task_reader_deinit(struct task_reader *reader);
/* Reads the tasks of sums that begin at head->head.wall. */
MUST_CHECK struct error *task_reader_begin(struct task_reader *reader, struct cursor *column,
					   const struct open_head *head);
/* Reads one context, whose frames are in @maps. */
MUST_CHECK struct error *task_reader_add_context(struct task_reader *reader, struct cursor *column,
						 struct sampled_maps *maps);
/* Ends the memory of the processes that have exited, and lets go of what it holds of the file. */
MUST_CHECK struct error *task_reader_end(struct task_reader *reader);
