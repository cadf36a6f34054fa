/* The places in each binary that the samples of a file were at, which need names in its trailer. */
#pragma once

#include "base/table.h"
#include "history/stacks.h"

struct hit_key {
	uint64_t offset;
	uint32_t version;
	uint32_t is_return;
};

struct hit {
	struct hit_key key;
	uint64_t first_time;
};

struct binary_hits {
	struct binary *binary;
	struct table hits; /* struct hit */
	uint64_t last_time;
	bool is_unstored; /* The binary is yet to be offered to the cache on disk. */
	bool is_held;	  /* otherwise a pinned slice must keep the binary in use */
};

/* All zeroes is empty. */
struct hit_list {
	VECTOR(struct binary_hits *) binaries; /* in the order that they were first hit */
	struct map by_binary;
};

/* Any thread. The frame must be in a binary. */
MUST_CHECK struct error *hit_list_add(struct hit_list *list, const struct frame_key *frame,
				      uint64_t time);

/* The rest are for the session's thread. */
void hit_list_deinit(struct hit_list *list);
/* Keeps the binaries in use, so that the slices can go. */
void hit_list_hold(struct hit_list *list);
/* Frees @hits. The caller takes it out of list->binaries. */
void hit_list_release(struct hit_list *list, struct binary_hits *hits);
