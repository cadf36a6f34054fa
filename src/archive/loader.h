/*
 * What reading samples and reading sums have in common: the events, names, counters and tasks of
 * one segment after another go into a session, whose times are then those of the wall clock.
 */
#pragma once

#include "archive/segment.h"
#include "perfdata/contents.h"
#include "session/saved_spans.h"

typedef VECTOR(struct binary *) binary_vector;

struct loader_options {
	struct time_range ranges[VIEW_RANGES]; /* that are wanted, by the wall clock */
	/*
	 * Unless it is 0, counter readings and losses are added up over this time, to save slices.
	 */
	uint64_t reading_step;
	bool is_for_sums; /* The session will be written as sums, and not queried. */
};

struct loader {
	struct session *session;
	struct loader_options options;
	struct host host;
	uint64_t last_run, run_start;
	uint64_t read_until, last_offset; /* the end and the clock offset of the last segment */
	/* Tasks with serials up to these are of an earlier boot, and of an earlier run. */
	uint64_t boot_serial, run_serial;
	struct map survivors; /* the serials of the older processes that this run has seen too */
	VECTOR(uint64_t) clock_offsets; /* how far the wall clock was ahead of each recorder's */
	/* They are held so that their saved names stay. Each is 1 + its position, by its address.
	 */
	struct map binaries;
	struct map names; /* the hashes of those, as each segment repeats the ones that it needs */
	struct map jit_names; /* the hash of the latest name, by the binary and the address */

	/* These are kept only for sums. */
	struct contents named; /* has the binaries and their names, at the positions in @binaries */
	VECTOR(struct release) releases; /* of allocations that the session does not have */
	bool has_old_waits; /* Some were saved by version 0.1.0, and do not tell where they end. */
};

/* The head of the segment that is being read. */
struct open_head {
	struct segment_head head; /* It converts the times that are read. */
	struct recording recording;
	u32_vector events;	      /* the session's position for each of its own */
	struct saved_reading reading; /* the sum of those of one step, so far */
	uint64_t clock_offset;	      /* how far the wall clock was ahead of its recorder's */
};

/* Begins the new @session. The loader must not move, and must last as long as that is queried. */
MUST_CHECK struct error *loader_init(struct loader *loader, struct session *session,
				     struct loader_options options);
/* All zeroes is safe to deinit too. */
void loader_deinit(struct loader *loader);

/* How much of @times lies in the VIEW_RANGES @ranges. */
uint64_t ranges_overlap(const struct time_range *ranges, struct time_range times);
/* The edges of @ranges cut time into parts. This gives the start of the one that has @time. */
uint64_t ranges_part_start(const struct time_range *ranges, uint64_t time);
/* The same as a number, which is below 2 * VIEW_RANGES + 1. */
uint8_t ranges_part(const struct time_range *ranges, uint64_t time);

static inline bool loader_wants(const struct loader *loader, struct time_range times)
{
	return ranges_overlap(loader->options.ranges, times);
}

static inline bool loader_wants_time(const struct loader *loader, uint64_t time)
{
	return loader_wants(loader, (struct time_range){ time, time + 1 });
}

/*
 * Takes the head from the front of @file, and adds its events and its host. @head must be all
 * zeroes, and needs open_head_deinit() even after a failure.
 */
MUST_CHECK struct error *loader_add_head(struct loader *loader, struct cursor *file,
					 struct open_head *head);
void open_head_deinit(struct open_head *head);
/* From a time by the records' clock to one by the wall clock. */
uint64_t head_wall_time(const struct open_head *head, uint64_t time);

/* The contents of a segment are added between these two. @times is what they have covered. */
MUST_CHECK struct error *loader_begin(struct loader *loader, struct open_head *head);
MUST_CHECK struct error *loader_end(struct loader *loader, struct open_head *head,
				    struct time_range times);

/*
 * Adds names, counter readings and losses. For sums, which must come in the order of their times,
 * @binaries is not NULL, and gets those that the trailer lists.
 */
MUST_CHECK struct error *loader_add_trailer(struct loader *loader, struct open_head *head,
					    struct cursor trailer, binary_vector *binaries);
/*
 * A process that an earlier recorder has left running goes on if it still has its pid and its name.
 * Call this with the COMM that follows a FORK, before adding either.
 */
MUST_CHECK struct error *loader_recognize(struct loader *loader, const struct record *naming);
/* Adds a record that is no sample. Unless it @is_wanted, only the machine gets it. */
MUST_CHECK struct error *loader_add_record(struct loader *loader, struct record *record,
					   bool is_wanted);
MUST_CHECK struct error *loader_add_release(struct loader *loader, struct release release);
/* Holds @binary, and gives its position among the named ones. */
MUST_CHECK struct error *loader_list_binary(struct loader *loader, struct binary *binary,
					    size_t *position);
