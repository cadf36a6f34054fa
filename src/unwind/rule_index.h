/*
 * Tells which unwind rule holds at an offset, among the rows that have been looked up so far.
 *
 * Code is cut into blocks, and the rows of one block lie side by side in a hash table. So a look-up
 * mostly reads one cache line, which can be fetched ahead.
 */
#pragma once

#include "base/error.h"
#include "base/hash.h"

#define RULE_BLOCK_SIZE 128
#define INDEXED_OFFSET_BITS 40
#define MAX_INDEXED_RULES (1u << 16)
#define RULE_NOT_INDEXED UINT32_MAX

/* The part of a row that is in one block. */
struct indexed_row {
	uint64_t start : INDEXED_OFFSET_BITS;
	uint64_t length : 8; /* 0 in a free slot */
	uint64_t rule : 16;
};

/* All zeroes is empty. */
struct rule_index {
	struct indexed_row *slots;
	uint32_t capacity, count;
};

void rule_index_deinit(struct rule_index *index);
/* The row must not be empty, nor reach beyond its block. */
MUST_CHECK struct error *rule_index_add(struct rule_index *index, struct indexed_row row);

static inline size_t rule_index_bytes(const struct rule_index *index)
{
	return index->capacity * sizeof(*index->slots);
}

static ALWAYS_INLINE uint32_t rule_index_home(const struct rule_index *index, uint64_t offset)
{
	return hash_mix(0, offset / RULE_BLOCK_SIZE) & (index->capacity - 1);
}

static inline void rule_index_prefetch(const struct rule_index *index, uint64_t offset)
{
	if (index->count)
		__builtin_prefetch(&index->slots[rule_index_home(index, offset)]);
}

/* Gives the rule's number, or RULE_NOT_INDEXED. */
static ALWAYS_INLINE uint32_t rule_index_find(const struct rule_index *index, uint64_t offset)
{
	if (!index->count)
		return RULE_NOT_INDEXED;
	for (uint32_t at = rule_index_home(index, offset); index->slots[at].length;
	     at = (at + 1) & (index->capacity - 1))
		if (offset - (uint64_t)index->slots[at].start < index->slots[at].length)
			return index->slots[at].rule;
	return RULE_NOT_INDEXED;
}
