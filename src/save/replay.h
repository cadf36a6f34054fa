/*
 * Turns slices back into records. It keeps track of what a reader knows by then, and puts before
 * each sample the FORK, COMM and MMAP records that the reader would need and lacks.
 *
 * It reads only what pinned slices keep fixed, so it can run on a worker.
 */
#pragma once

#include "history/history.h"
#include "perfdata/writer.h"
#include "save/hits.h"
#include "save/item_writer.h"

/* A thread that exited, under the comm that has @serial. */
struct thread_end {
	int32_t tid;
	uint64_t serial, time;
};

/* The record lasts only for the call. */
typedef void replay_listener(void *context, const struct record *record);

struct replay {
	const struct history *history;
	const struct recording *recording;
	const struct perfdata_writer *writer;
	struct buffer records;
	replay_listener *listener; /* if there is one, it gets the records instead */
	void *context;
	struct time_range times; /* samples outside it are left out; at first, all time */
	/* If not NULL, only these jobs keep their command lines; by the address of each. */
	const struct map *shown_cmdlines;
	struct hit_list hits;
	uint64_t samples, period; /* so far, of all events */
	struct time_range sample_times;

	uint64_t time; /* no record is older than the one before it */
	struct map processes, threads, cgroups;
	VECTOR(struct thread_end) exits;
	struct map benches; /* of the last slice: since when each has been there, + 1 */
	uint64_t benches_end;
	struct space modules;
	uint64_t kernel_serial;
	size_t mapping_bytes;
	VECTOR(uint64_t) frames_seen; /* a bit for each frame id */
	VECTOR(uint64_t) chain;
	struct item_writer items;
};

void replay_init(struct replay *replay, const struct history *history,
		 const struct recording *recording, const struct perfdata_writer *writer);
void replay_deinit(struct replay *replay);

/* These append to replay->records. perf wants the kernel's mapping even if no sample is in it. */
MUST_CHECK struct error *replay_kernel(struct replay *replay, const struct mapping *kernel);
MUST_CHECK struct error *replay_slice(struct replay *replay, const struct slice *slice);
/* Writes the long waits that @next does not go on with. Pass NULL before unpinning the slices. */
MUST_CHECK struct error *replay_benches(struct replay *replay, const struct slice *next);
void replay_lost(struct replay *replay, uint64_t samples);
/* Call before any eviction, since frame ids are reused. */
void replay_forget_frames(struct replay *replay);
/* How the records identify @binary, which is also how a reader will. */
struct binary_identity replay_identity(const struct binary *binary);
