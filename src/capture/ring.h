/*
 * One of the kernel's ring buffers. A backward ring overwrites its oldest records and is paused
 * while it is copied. A forward ring drops the newest when it is full, and is never paused.
 */
#pragma once

#include "capture/kernel.h"
#include "record/sorter.h"

/* The fields that every event of a capture has, which puts the time at a fixed place. */
#define COMMON_SAMPLE_TYPE                                                                         \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |            \
	 PERF_SAMPLE_CPU)

struct ring_shape {
	size_t size;	       /* a power of two, and at least a page */
	size_t largest_record; /* that a writer may be in the middle of */
	size_t usual_record;
	bool backward;
};

struct ring {
	int fd;
	struct perf_event_mmap_page *page; /* NULL unless the ring is open */
	const uint8_t *data;
	struct ring_shape shape;
	uint64_t head, tail; /* the bytes between these are marked for the next copy */
	bool had_records;    /* The last mark found some. */
	bool owes_loss;	     /* it was found full, and the kernel's LOST record is yet to come */
	uint64_t full_at;    /* The head stood here when a forward ring was last found full. */
	uint64_t announced_losses; /* This is the sum of the LOST records that have been taken. */
};

typedef VECTOR(struct queued_record) record_list;

/* What one copy yielded. */
struct ring_yield {
	uint64_t samples;
	uint64_t overwritten; /* samples, an estimate */
	uint64_t paused;      /* nanoseconds */
	bool was_full;	      /* a forward ring may have refused a record */
};

/* A disabled event that counts nothing and needs the fewest rights. */
struct perf_event_attr dummy_attr(void);

/* The ring belongs to a dummy event at @place; others join it. Returns 0 or an errno value. */
int ring_open(struct ring *ring, const struct kernel *kernel, struct event_place place,
	      struct ring_shape shape);
void ring_close(struct ring *ring, const struct kernel *kernel);

/* Marks what has been written so far, and returns how many bytes ring_take() may copy. */
size_t ring_mark(struct ring *ring);
/*
 * Copies the marked bytes to the end of @block, which must have the room, and appends the whole
 * records among them to @records, oldest first.
 */
MUST_CHECK struct error *ring_take(struct ring *ring, const struct kernel *kernel,
				   struct block *block, record_list *records,
				   struct ring_yield *yield);
/*
 * Tells whether a forward ring may have refused records since the last one that was taken. The
 * kernel announces such a loss only before the next record that fits.
 */
bool ring_ends_full(const struct ring *ring);
/* Whether a forward ring holds a FORK record of process @pid that has not been taken yet. */
bool ring_holds_fork(const struct ring *ring, int32_t pid);
