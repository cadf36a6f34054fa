/*
 * Turns a history back into records. It keeps track of what a reader knows by then, and puts before
 * each sample the FORK, COMM and MMAP records that the reader would need and lacks.
 *
 * It reads only what a selection keeps fixed, so it can run on a worker.
 */
#pragma once

#include "history/selection.h"
#include "save/hits.h"
#include "save/item_writer.h"

/* A thread that exited, under the comm that has @serial. */
struct thread_end {
	int32_t tid;
	uint64_t serial, time;
};

/* The record lasts only for the call, and has no layout yet. The listener keeps its own errors. */
typedef void replay_listener(void *context, struct record *record, uint32_t event);

struct replay {
	const struct history *history;
	const struct recording *recording;
	replay_listener *listener;
	void *context;
	/* If not NULL, only these command lines are written; by the address of each. */
	const struct map *shown_cmdlines;
	struct hit_list hits;
	uint64_t samples, period; /* so far, of all events */
	struct time_range sample_times;

	uint64_t start, end; /* of the first selection, and of the latest */
	uint64_t time;	     /* no record is older than the one before it */
	struct map processes, threads, cgroups;
	VECTOR(struct thread_end) exits;
	VECTOR(const struct span *) levels; /* of the selection's memory, by process and time */
	VECTOR(const struct span *) allocations; /* of the selection, by their beginnings */
	size_t allocations_written;
	struct buffer releases;
	struct vma_finder finder;
	struct space modules;
	uint64_t kernel_serial;
	size_t mapping_bytes;
	VECTOR(uint64_t) frames_seen; /* a bit for each frame id */
	VECTOR(uint64_t) chain;
	struct item_writer items;
};

void replay_init(struct replay *replay, const struct history *history,
		 const struct recording *recording, replay_listener *listener, void *context);
void replay_deinit(struct replay *replay);

/* perf wants the kernel's mapping even if no sample is in it. */
void replay_kernel(struct replay *replay, const struct mapping *kernel);
/*
 * Call the first before the steps of each selection, and then the second for each step in order.
 * With SELECT_CONTINUED, one selection can follow another, and slices may be evicted in between.
 */
MUST_CHECK struct error *replay_begin(struct replay *replay, const struct selection *selection);
MUST_CHECK struct error *replay_step(struct replay *replay, const struct selection *selection,
				     size_t step);
void replay_lost(struct replay *replay, uint32_t event, uint64_t samples);

/* How the records identify @binary, which is also how a reader will. */
struct binary_identity replay_identity(const struct binary *binary);
