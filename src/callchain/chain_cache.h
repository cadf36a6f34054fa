/*
 * From a sample's chain as the kernel gave it, straight to the stack that it came to last time. A
 * hit spares all work on frames.
 *
 * The key is a seeded 64-bit hash of all that the stack depends on: the addresses, the kind of
 * sample, and the state of the address space, which changes with any exec or mapping. So nothing
 * ever has to be invalidated. Chains that depend on more, such as JIT code, a runtime's frames or
 * unwinding, are not put in. An entry does not hold its stack, and a newer one replaces an older.
 */
#pragma once

#include "history/history.h"

#define CHAIN_CACHE_BITS 16
#define CHAIN_TAG_BITS 18

/* Its size divides a cache line, so that a look-up waits for only one. */
struct cached_chain {
	/*
	 * It is the key, mixed with the leaf's return address if that was needed, and with the
	 * stack's hash. So it also tells when the stack has been freed, and its id reused.
	 */
	uint64_t check;
	uint32_t stack;
	/* These bits of the key spare most misses a look at the stack. */
	uint32_t tag : CHAIN_TAG_BITS;
	uint32_t return_slot : 6; /* The word of the stack that has that address, plus 1; or 0. */
	uint32_t cut : 6;	  /* enum stack_cut */
	uint32_t has_user_frames : 1;
	uint32_t has_callers : 1; /* as in struct built_chain */
};

_Static_assert(sizeof(struct cached_chain) == 16 && CUT_KINDS <= 1 << 6 &&
		       TOP_OF_STACK_BYTES / sizeof(uint64_t) < 1 << 6,
	       "the fields must fit");

struct chain_cache {
	struct cached_chain entries[1u << CHAIN_CACHE_BITS];
};

/* The part of the key that the sample gives. Without @wants_callers, only the leaf counts. */
static ALWAYS_INLINE uint64_t chain_hash(const struct stacks *stacks, const struct record *record,
					 bool wants_callers)
{
	const struct sample_record *sample = &record->sample;
	uint64_t left_seed = stacks->seeds[0], right_seed = stacks->seeds[1], words[2];
	uint64_t key = fold_product(record->misc ^ left_seed, sample->ip ^ right_seed);

	if (!wants_callers)
		return key;

	uint64_t kind = pair_key(record->layout->is_precise << 16 | record->layout->max_stack,
				 sample->chain.left << 2 | (sample->register_abi & 3));
	const uint8_t *at = sample->chain.at;

	key = fold_product(key ^ kind, record->layout->sample_type ^ right_seed);
	for (size_t pairs = sample->chain.left / sizeof(words); pairs;
	     pairs--, at += sizeof(words)) {
		memcpy(&words[0], at, sizeof(*words));
		memcpy(&words[1], at + sizeof(*words), sizeof(*words));
		key = fold_product(key ^ words[0], words[1] ^ right_seed);
	}
	if (sample->chain.left % sizeof(words) < sizeof(*words))
		return key;
	memcpy(words, at, sizeof(*words));
	return fold_product(key ^ words[0], left_seed);
}

/* @maps must be up to date. */
static ALWAYS_INLINE uint64_t chain_key(const struct stacks *stacks, uint64_t hash,
					const struct sampled_maps *maps)
{
	return fold_product(hash, maps->generation ^ stacks->seeds[2]);
}

static ALWAYS_INLINE struct cached_chain *chain_cache_entry(struct chain_cache *cache, uint64_t key)
{
	return &cache->entries[key >> (64 - CHAIN_CACHE_BITS)];
}

static ALWAYS_INLINE uint32_t chain_tag(uint64_t key)
{
	return key & ((1u << CHAIN_TAG_BITS) - 1);
}

static ALWAYS_INLINE bool cached_chain_may_match(const struct cached_chain *entry, uint64_t key)
{
	return entry->tag == chain_tag(key) && entry->stack;
}

/* The part of an entry's check that comes from the sample, if the entry has this @return_slot. */
static ALWAYS_INLINE uint64_t chain_check(const struct stacks *stacks, const struct record *record,
					  uint64_t key, uint8_t return_slot)
{
	uint64_t address = 0;

	if (!return_slot)
		return key;
	if (record->sample.stack.left >= return_slot * sizeof(address))
		memcpy(&address, record->sample.stack.at + (return_slot - 1) * sizeof(address),
		       sizeof(address));
	return fold_product(key ^ stacks->seeds[0], address ^ stacks->seeds[2]);
}

/* Returns the stack, or 0 if the entry is not of this sample's chain. */
static ALWAYS_INLINE uint32_t cached_stack(const struct stacks *stacks,
					   const struct cached_chain *entry,
					   const struct record *record, uint64_t key)
{
	if (!cached_chain_may_match(entry, key))
		return 0;

	uint64_t hash = entry->check ^ chain_check(stacks, record, key, entry->return_slot);

	return stack_has_hash(stacks, entry->stack, hash) ? entry->stack : 0;
}
