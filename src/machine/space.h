/* Address spaces: which code is mapped where. */
#pragma once

#include "symbols/binary.h"

/* One mapping as it was announced. Immutable, and shared by forked processes and old samples. */
struct mapping {
	uint64_t start, end;
	uint64_t offset;       /* in the binary, of @start */
	uint64_t serial;       /* a later mapping has a higher one */
	struct binary *binary; /* NULL in a copy that only stands for a mapping */
	size_t *account;       /* where its size is counted */
	uint32_t references;
};

/* The part of a mapping that no newer one covers. */
struct span {
	uint64_t start, end;
	struct mapping *mapping;
};

/* All zeroes is empty. */
struct space {
	struct {
		struct span *items;
		size_t count;
	} spans; /* sorted, disjoint */
	/* The spans lie in here with room on both sides, since the kernel places mappings
	 * downwards. */
	struct span *storage;
	size_t capacity;
};

void mapping_release(struct mapping *mapping);

static inline struct mapping *mapping_hold(struct mapping *mapping)
{
	mapping->references++;
	return mapping;
}

static inline uint64_t mapping_offset_of(const struct mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->offset;
}

void space_clear(struct space *space);
/* Puts @span over whatever was there. With a NULL mapping, it leaves a hole. */
MUST_CHECK struct error *space_map(struct space *space, struct span span);

/* Maps a new copy of @mapping, which takes a reference to the binary. */
MUST_CHECK struct error *space_map_new(struct space *space, struct mapping mapping);

/* The span at @address, or with no mapping the hole between spans that it lies in. */
struct span space_span_or_hole(const struct space *space, uint64_t address);

static inline const struct span *space_find(const struct space *space, uint64_t address)
{
	size_t index = PARTITION_POINT(i, space->spans.count, space->spans.items[i].end <= address);

	if (index == space->spans.count || space->spans.items[index].start > address)
		return NULL;
	return &space->spans.items[index];
}
