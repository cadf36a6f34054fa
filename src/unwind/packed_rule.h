/*
 * Nearly every unwind rule says the same: the canonical frame address (CFA) is at a distance from
 * the stack pointer or the frame pointer, and the return address and perhaps the frame pointer are
 * saved below it. Such a rule fits beside its offset in 8 bytes, so a frame costs one cache line.
 */
#pragma once

#include "base/hash.h"

#define PACKED_CFA_BITS 12
#define PACKED_SLOT_BITS 9

enum packed_kind {
	PACKED_OTHER, /* the rule does not fit, but needs no register except sp and fp */
	PACKED_NEEDS_REGISTERS,
	PACKED_FROM_SP,
	PACKED_FROM_FP,
};

/* Distances are in words. Slots count down from the CFA. */
struct packed_rule {
	uint32_t offset; /* of the instruction; 0 in a free entry */
	uint32_t kind : 2;
	uint32_t cfa : PACKED_CFA_BITS;
	uint32_t return_slot : PACKED_SLOT_BITS;
	uint32_t fp_slot : PACKED_SLOT_BITS; /* 0 if the frame pointer is not saved */
};

/* A hash table that is never full. It only caches, so it is emptied when it has to grow. */
struct packed_rules {
	struct packed_rule *entries;
	uint32_t capacity, count;
};

static inline uint32_t packed_rules_home(const struct packed_rules *rules, uint32_t offset)
{
	return hash_mix(0, offset) & (rules->capacity - 1);
}

/* Gives the entry for @offset, or the free one where it belongs. The table must have entries. */
static inline struct packed_rule *packed_rules_probe(const struct packed_rules *rules,
						     uint32_t offset)
{
	uint32_t mask = rules->capacity - 1, at = packed_rules_home(rules, offset);

	while (rules->entries[at].offset != offset && rules->entries[at].offset)
		at = (at + 1) & mask;
	return &rules->entries[at];
}

/* Gives all zeroes if the table does not have it. */
static inline struct packed_rule packed_rules_find(const struct packed_rules *rules,
						   uint64_t offset)
{
	if (!rules->count || offset > UINT32_MAX)
		return (struct packed_rule){};
	return *packed_rules_probe(rules, offset);
}
