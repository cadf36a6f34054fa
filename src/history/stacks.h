/*
 * Interned frames and stacks. A stack is a node: its innermost frame, and the stack of the caller.
 * Each holds what it refers to, so releasing a sample's stack frees whatever only that sample
 * needed.
 *
 * A node points straight to its first callee, which is usually the hot one and often the only one.
 * The other callees, and the roots, are branches: they are found through a hash table.
 */
#pragma once

#include "base/pool.h"
#include "machine/space.h"

enum frame_kind {
	FRAME_EXACT,
	FRAME_RETURN, /* the address is just after a call */
	FRAME_BROKEN, /* no code: stands at the root of a stack that had to be cut */
};

struct frame_key {
	struct mapping *mapping; /* NULL where nothing was mapped */
	uint64_t address;
	uint32_t version; /* see binary_version_at() */
	uint16_t cpumode; /* PERF_RECORD_MISC_KERNEL and so on */
	uint16_t kind;	  /* enum frame_kind */
};

struct frame {
	struct pool_link link;
	struct frame_key key;
	const struct function *function; /* as of the binary's @epoch */
	uint32_t epoch;
};

struct stack_key {
	uint32_t caller; /* 0 at the root */
	uint32_t frame;
};

struct stack {
	struct pool_link link; /* its next is the first callee, or 0 */
	struct stack_key key;
};

struct branch {
	uint32_t hash;
	uint32_t stack; /* 0 in a free slot */
};

struct stacks {
	struct pool frames, nodes;
	struct branch *branches;
	uint32_t branch_slots, branch_count;
};

MUST_CHECK struct error *stacks_init(struct stacks *stacks);
void stacks_deinit(struct stacks *stacks);
size_t stacks_bytes(const struct stacks *stacks);

static ALWAYS_INLINE struct frame *frame_at(const struct stacks *stacks, uint32_t id)
{
	return pool_at(&stacks->frames, id, sizeof(struct frame));
}

static ALWAYS_INLINE struct stack *stack_at(const struct stacks *stacks, uint32_t id)
{
	return pool_at(&stacks->nodes, id, sizeof(struct stack));
}

static ALWAYS_INLINE uint32_t branch_hash(uint32_t caller, const struct frame_key *frame)
{
	uint64_t place = hash_mix((uintptr_t)frame->mapping << 20, frame->address);

	return hash_mix(place, pair_key(frame->version, caller)) >> 32;
}

static ALWAYS_INLINE uint32_t branch_home(const struct stacks *stacks, uint32_t hash)
{
	return (uint64_t)hash * stacks->branch_slots >> 32;
}

static ALWAYS_INLINE uint32_t branch_after(const struct stacks *stacks, uint32_t slot)
{
	return slot + 1 == stacks->branch_slots ? 0 : slot + 1;
}

static ALWAYS_INLINE bool stack_ends_in(const struct stacks *stacks, uint32_t id,
					const struct frame_key *frame)
{
	return !memcmp(&frame_at(stacks, stack_at(stacks, id)->key.frame)->key, frame,
		       sizeof(*frame));
}

/* These give 0 for a key that is not there. */
static ALWAYS_INLINE uint32_t stacks_find_frame(const struct stacks *stacks,
						const struct frame_key *key)
{
	return pool_find(&stacks->frames, key, sizeof(*key), sizeof(struct frame));
}

static ALWAYS_INLINE uint32_t stacks_find(const struct stacks *stacks, uint32_t caller,
					  const struct frame_key *frame)
{
	uint32_t id = caller ? stack_at(stacks, caller)->link.next : 0;

	if (id && stack_ends_in(stacks, id, frame))
		return id;

	uint32_t hash = branch_hash(caller, frame);

	for (uint32_t at = branch_home(stacks, hash); (id = stacks->branches[at].stack);
	     at = branch_after(stacks, at))
		if (stacks->branches[at].hash == hash &&
		    stack_at(stacks, id)->key.caller == caller && stack_ends_in(stacks, id, frame))
			break;
	return id;
}

/* What these add has no holder yet; it is the caller's to build it into a sample's stack. */
MUST_CHECK struct error *stacks_add_frame(struct stacks *stacks, const struct frame_key *key,
					  const struct whereabouts *where, uint32_t *id);
MUST_CHECK struct error *stacks_add(struct stacks *stacks, struct stack_key key, uint32_t *id);

void stack_release(struct stacks *stacks, uint32_t id);

/* NULL for a frame without a mapping. Each frame is looked up once for each epoch of its binary. */
MUST_CHECK struct error *frame_function(struct frame *frame, const struct function **function);

static inline uint64_t frame_offset(const struct frame_key *frame)
{
	return mapping_offset_of(frame->mapping, frame->address);
}

/* The offset of an instruction's byte: for a return address, of the call. */
static inline uint64_t frame_code_offset(const struct frame_key *frame)
{
	return frame_offset(frame) - (frame->kind == FRAME_RETURN);
}

static inline bool frame_is_kernel(const struct frame_key *frame)
{
	return frame->cpumode == PERF_RECORD_MISC_KERNEL ||
	       frame->cpumode == PERF_RECORD_MISC_GUEST_KERNEL ||
	       frame->cpumode == PERF_RECORD_MISC_HYPERVISOR;
}
