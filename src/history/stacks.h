/*
 * Interned frames and stacks. A frame is a place in a binary, and belongs to no process. A stack is
 * a node: its innermost frame, and the stack of its caller. Each holds what it refers to, so
 * releasing a sample's stack frees whatever only that sample needed.
 *
 * A stack is found by a hash of all its frames from the root, which is also its identity. So a
 * chain that has been seen before costs one look-up and no work on any frame, and a new one is
 * searched back from its leaf to the deepest caller that is known. The hash has 64 bits and a
 * random seed, so no program can choose two chains that collide.
 */
#pragma once

#include "base/pool.h"
#include "machine/scripts.h"
#include "unwind/cut.h"

enum frame_kind {
	FRAME_EXACT,
	FRAME_RETURN, /* The offset is just after a call. */
	FRAME_BROKEN, /* It has no code, and stands at the root of a stack that had to be cut. */
	FRAME_SCRIPT, /* It is in a runtime's function, and its offset is a line. */
	FRAME_NOTE,   /* It has no code, and stands for something that ptop has to say; see notes.h.
		       */
};

struct frame_key {
	union {
		/* NULL where nothing was mapped; the offset is then the address. */
		struct binary *binary;
		struct script_function *script;
	};
	uint64_t offset;
	uint32_t version; /* See binary_version_at(). For FRAME_BROKEN it is the enum stack_cut. */
	uint8_t cpumode;  /* PERF_RECORD_MISC_KERNEL and so on */
	uint8_t copy;	  /* as in struct sampled_vma */
	uint16_t kind;	  /* enum frame_kind */
};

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

struct stack {
	struct pool_link
		link;	 /* The nodes have an index of their own, so its next holds the frame. */
	uint32_t caller; /* 0 at the root */
	uint32_t hash_high, hash_low;
};

struct stack_slot {
	uint32_t hash_high;
	uint32_t stack; /* 0 in a free slot */
};

#define PENDING_HOLDS 32

struct stacks {
	struct pool frames, nodes;
	struct stack_slot *slots;
	uint32_t slot_count;
	uint64_t seeds[3];
	/* These are owed a reference, and are being fetched for it; see stack_hold_soon(). */
	uint32_t holds[PENDING_HOLDS], hold_count;
};

/* A chain with the hash of each of its frames together with all of that one's callers. */
struct hashed_chain {
	const struct frame_key *frames;
	const uint64_t *hashes;
	size_t count;
	/* The source of a runtime's function is found through it. In a recording it may be NULL. */
	const struct thread *thread;
};

/* After a failure it still needs stacks_deinit(). */
MUST_CHECK struct error *stacks_init(struct stacks *stacks);
void stacks_deinit(struct stacks *stacks);
size_t stacks_bytes(const struct stacks *stacks);

/* Copies the frames to @copy, and gives each its hash in @hashes. */
void stacks_hash(const struct stacks *stacks, struct chain chain, struct frame_key *copy,
		 uint64_t *hashes);
/*
 * Interning a stack waits for memory at each step. This fetches what many chains will need side by
 * side, and changes nothing.
 */
#define MAX_PREFETCHED_CHAINS 128
void stacks_prefetch(const struct stacks *stacks, const struct hashed_chain *chains, size_t count);
/*
 * Finds or adds the stack, and gives the caller a reference. The chain must have a frame, and its
 * binaries must be in use. After a failure nothing has been added.
 */
MUST_CHECK struct error *stacks_intern(struct stacks *stacks, const struct hashed_chain *chain,
				       uint32_t *stack);
/* These three take a hash from stacks_hash_callee(). The first gives 0 if there is no such stack.
 */
uint32_t stacks_find(const struct stacks *stacks, uint64_t hash);
/*
 * Finds or adds the stack in which @caller, or 0 for a root, has called @frame. It gives no
 * reference. A stack that it adds lasts as long as the history.
 */
MUST_CHECK struct error *stacks_keep_callee(struct stacks *stacks, uint32_t caller,
					    const struct frame_key *frame, uint64_t hash,
					    uint32_t *stack);
/* Fetches what the searches for many stacks will need, side by side. */
void stacks_prefetch_hashes(const struct stacks *stacks, const uint64_t *hashes, size_t count);
/* Accepts 0. */
void stack_release(struct stacks *stacks, uint32_t id);
void frame_release(struct stacks *stacks, uint32_t id);

/*
 * Gives NULL for a frame in no known code. A frame is looked up once for each epoch of its binary.
 */
MUST_CHECK struct error *frame_function(struct frame *frame, const struct function **function);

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

static ALWAYS_INLINE uint32_t stack_caller(const struct stacks *stacks, uint32_t id)
{
	return stack_at(stacks, id)->caller;
}

/* Accepts 0. */
static ALWAYS_INLINE void stack_hold(struct stacks *stacks, uint32_t id)
{
	if (id)
		stack_at(stacks, id)->link.references++;
}

void stacks_settle_holds(struct stacks *stacks);

/* The same as stack_hold() for an id that is not 0, but it does not wait for memory. */
static ALWAYS_INLINE void stack_hold_soon(struct stacks *stacks, uint32_t id)
{
	if (stacks->hold_count == PENDING_HOLDS)
		stacks_settle_holds(stacks);
	stacks->holds[stacks->hold_count++] = id;
	__builtin_prefetch(stack_at(stacks, id), 1);
}

/* A frame or a node may lie across two cache lines. */
static ALWAYS_INLINE void frame_prefetch(const struct stacks *stacks, uint32_t id)
{
	__builtin_prefetch(frame_at(stacks, id));
	__builtin_prefetch(&frame_at(stacks, id)->epoch);
}

static ALWAYS_INLINE void stack_prefetch(const struct stacks *stacks, uint32_t id)
{
	__builtin_prefetch(stack_at(stacks, id));
	__builtin_prefetch(&stack_at(stacks, id)->hash_low);
}

/* Whether @id, which was some stack's once, is now that of the stack with this hash. */
static ALWAYS_INLINE bool stack_has_hash(const struct stacks *stacks, uint32_t id, uint64_t hash)
{
	const struct stack *node = stack_at(stacks, id);

	return pair_key(node->hash_high, node->hash_low) == hash &&
	       node->link.references != POOL_VACANT;
}

static inline const struct frame_key *stack_leaf(const struct stacks *stacks, uint32_t id)
{
	return &frame_at(stacks, stack_frame(stacks, id))->key;
}

/*
 * The fields after the offset, as one word. Hot code reads and writes them so, since a processor
 * stalls when it loads what it has just stored in smaller pieces.
 */
static ALWAYS_INLINE uint64_t frame_tail(const struct frame_key *frame)
{
	uint64_t tail;

	memcpy(&tail, &frame->version, sizeof(tail));
	return tail;
}

/* The hash of a stack, from that of its caller, which is 0 for a root. */
static ALWAYS_INLINE uint64_t stacks_hash_callee(const struct stacks *stacks, uint64_t hash,
						 const struct frame_key *frame)
{
	hash ^= fold_product((uintptr_t)frame->binary ^ stacks->seeds[0],
			     frame_tail(frame) ^ stacks->seeds[1]);
	return fold_product(hash, frame->offset ^ stacks->seeds[2]);
}

static ALWAYS_INLINE uint64_t frame_tail_of(uint8_t cpumode, uint8_t copy, enum frame_kind kind)
{
	static const struct frame_key units[] = { { .cpumode = 1 }, { .copy = 1 }, { .kind = 1 } };

	return cpumode * frame_tail(&units[0]) | copy * frame_tail(&units[1]) |
	       kind * frame_tail(&units[2]);
}

static ALWAYS_INLINE void frame_key_set(struct frame_key *frame, struct binary *binary,
					uint64_t offset, uint64_t tail)
{
	frame->binary = binary;
	frame->offset = offset;
	memcpy(&frame->version, &tail, sizeof(tail));
}

static inline struct frame_key broken_frame(enum stack_cut cut)
{
	return (struct frame_key){ .version = cut,
				   .cpumode = PERF_RECORD_MISC_USER,
				   .kind = FRAME_BROKEN };
}

/* Line 0 stands for one that is not known. */
static inline struct frame_key script_frame(struct script_function *script, uint64_t line)
{
	return (struct frame_key){ .script = script,
				   .offset = line > SCRIPT_LINE_MASK ? 0 : line,
				   .cpumode = PERF_RECORD_MISC_USER,
				   .kind = FRAME_SCRIPT };
}

/* Accepts NULL. */
static inline bool binary_is_jit(const struct binary *binary)
{
	return binary && binary->traits.names_vary;
}

static inline enum stack_cut frame_cut(const struct frame_key *frame)
{
	return frame->kind == FRAME_BROKEN ? frame->version : NOT_CUT;
}

/* Tells whether it stands for no code, but for something that ptop has to say. */
static inline bool frame_is_mark(const struct frame_key *frame)
{
	return frame->kind == FRAME_BROKEN || frame->kind == FRAME_NOTE;
}

static inline bool frame_is_script(const struct frame_key *frame)
{
	return frame->kind == FRAME_SCRIPT;
}

/* For a runtime's function it is the source file. It is NULL for a frame in no known code. */
static inline struct binary *frame_binary(const struct frame_key *frame)
{
	return frame_is_script(frame) ? frame->script->binary : frame->binary;
}

/* The offset of an instruction's byte: for a return address, of the call. */
static inline uint64_t frame_code_offset(const struct frame_key *frame)
{
	return frame->offset - (frame->kind == FRAME_RETURN);
}

static inline bool frame_is_kernel(const struct frame_key *frame)
{
	return frame->cpumode == PERF_RECORD_MISC_KERNEL ||
	       frame->cpumode == PERF_RECORD_MISC_GUEST_KERNEL ||
	       frame->cpumode == PERF_RECORD_MISC_HYPERVISOR;
}
