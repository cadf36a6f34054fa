/*
 * Interned frames and stacks. A stack is a node: its innermost frame, and the stack of the caller.
 * Each holds what it refers to, so releasing a sample's stack frees whatever only that sample
 * needed.
 *
 * Finding a stack is bound by cache misses, and two things spare most of them. A node is found by
 * its step, which mostly needs no look at any frame. And the nodes of a new stack are made in a
 * row, so a callee is usually the next node; only the others, the branches, are in a hash table.
 */
#pragma once

#include "base/pool.h"
#include "machine/machine.h"
#include "unwind/cut.h"

#define SHORTCUT_BITS 16

enum frame_kind {
	FRAME_EXACT,
	FRAME_RETURN, /* the address is just after a call */
	FRAME_BROKEN, /* no code: stands at the root of a stack that had to be cut */
};

struct frame_key {
	struct mapping *mapping; /* NULL where nothing was mapped */
	uint64_t address;
	uint32_t version; /* see binary_version_at(); for FRAME_BROKEN, the enum stack_cut */
	uint16_t cpumode; /* PERF_RECORD_MISC_KERNEL and so on */
	uint16_t kind;	  /* enum frame_kind */
};

static inline enum stack_cut frame_cut(const struct frame_key *frame)
{
	return frame->kind == FRAME_BROKEN ? frame->version : NOT_CUT;
}

static inline struct frame_key broken_frame(enum stack_cut cut)
{
	return (struct frame_key){ .version = cut,
				   .cpumode = PERF_RECORD_MISC_USER,
				   .kind = FRAME_BROKEN };
}

/* Line 0 stands for one that is not known. */
static inline struct frame_key script_frame(struct mapping *script, uint64_t line)
{
	return (struct frame_key){ script, line > SCRIPT_LINE_MASK ? 0 : line,
				   .cpumode = PERF_RECORD_MISC_USER };
}

/* The frames of one sample, innermost first. */
struct chain {
	const struct frame_key *frames;
	size_t count;
};

struct frame {
	struct pool_link link;
	struct frame_key key;
	const struct function *function; /* as of the binary's @epoch */
	uint32_t epoch;
};

/*
 * A step leads from a caller to one frame, and is never 0. Within the caller's mapping it is near:
 * the offset, above these two bits. Otherwise it is the frame's id, above the first.
 */
enum { STEP_NEAR = 1, STEP_RETURN = 2, STEP_OFFSET_SHIFT = 2 };
#define NEAR_OFFSET_LIMIT (UINT64_C(1) << (32 - STEP_OFFSET_SHIFT))

struct stack_key {
	uint32_t caller; /* 0 at the root */
	uint32_t step;	 /* 0 in a node that is not in use */
};

struct stack {
	struct pool_link link; /* its next is the innermost frame */
	struct stack_key key;
};

struct branch {
	uint32_t hash;
	uint32_t stack; /* 0 in a free slot */
};

/* To a frame that was found lately, in few enough bytes to stay in the processor's cache. */
struct shortcut {
	const struct mapping *mapping;
	uint32_t step; /* near */
	uint32_t frame;
};

struct stacks {
	struct pool frames, nodes;
	struct shortcut *shortcuts; /* by hash; a newer one replaces an older */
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

static ALWAYS_INLINE uint32_t stack_frame(const struct stacks *stacks, uint32_t id)
{
	return stack_at(stacks, id)->link.next;
}

static ALWAYS_INLINE uint32_t near_step(uint64_t offset, enum frame_kind kind)
{
	return offset << STEP_OFFSET_SHIFT | (kind == FRAME_RETURN ? STEP_RETURN : 0) | STEP_NEAR;
}

/* The step to @frame from a caller in the same mapping, or 0 if it has no near one. */
static ALWAYS_INLINE uint32_t near_step_to(const struct frame_key *frame)
{
	if (!frame->mapping || frame->version ||
	    frame->address - frame->mapping->start >= NEAR_OFFSET_LIMIT)
		return 0;
	return near_step(frame->address - frame->mapping->start, frame->kind);
}

static ALWAYS_INLINE uint32_t far_step(uint32_t frame)
{
	return frame << 1;
}

static ALWAYS_INLINE uint32_t branch_hash(struct stack_key key)
{
	return hash_mix(0, pair_key(key.step, key.caller)) >> 32;
}

static ALWAYS_INLINE uint32_t branch_home(const struct stacks *stacks, uint32_t hash)
{
	return (uint64_t)hash * stacks->branch_slots >> 32;
}

static ALWAYS_INLINE uint32_t branch_after(const struct stacks *stacks, uint32_t slot)
{
	return slot + 1 == stacks->branch_slots ? 0 : slot + 1;
}

static ALWAYS_INLINE bool stack_is(const struct stack *node, struct stack_key key)
{
	return !((node->key.caller ^ key.caller) | (node->key.step ^ key.step));
}

/* How many nodes follow @id in the same piece of memory. */
static ALWAYS_INLINE uint32_t stacks_in_row_after(const struct stacks *stacks, uint32_t id)
{
	return MIN(id | ((1u << POOL_CHUNK_BITS) - 1), stacks->nodes.end - 1) - id;
}

/* What these two add has no holder yet; it is the caller's to build it into a sample's stack. */

/* Gives a step for each frame of a chain of @thread, and interns the frames of the far ones. */
MUST_CHECK struct error *stacks_steps_of(struct stacks *stacks, struct chain chain,
					 const struct thread *thread, uint32_t *steps);
/* Moves @stack down by @count steps, which are innermost first. */
MUST_CHECK struct error *stacks_intern(struct stacks *stacks, uint32_t *stack,
				       const uint32_t *steps, size_t count);
/* Fetches into the cache what that will need if all of the steps are new. */
void stacks_prefetch(const struct stacks *stacks, uint32_t stack, const uint32_t *steps,
		     size_t count);

void stack_release(struct stacks *stacks, uint32_t id);
void frame_release(struct stacks *stacks, uint32_t id);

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

static inline bool frame_is_script(const struct frame_key *frame)
{
	return frame->mapping && frame->mapping->script;
}

static inline bool frame_is_kernel(const struct frame_key *frame)
{
	return frame->cpumode == PERF_RECORD_MISC_KERNEL ||
	       frame->cpumode == PERF_RECORD_MISC_GUEST_KERNEL ||
	       frame->cpumode == PERF_RECORD_MISC_HYPERVISOR;
}
