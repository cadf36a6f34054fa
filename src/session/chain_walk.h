/* The chain of one sample while it is put together, for chain.c and its helpers. */
#pragma once

#include "python/abi.h"
#include "session/chain.h"

#define MAX_FRAMES (RECORD_MAX_SIZE / sizeof(uint64_t) + MAX_UNWOUND_FRAMES + 8)

struct chain_builder {
	struct session *session;
	struct unwinder *unwinder;
	bool cannot_unwind;
	VECTOR(struct binary *) borrowed; /* in use until the history has the sample */
	struct chain_outcome outcome;
	struct unwound unwound;
	struct frame_key frames[MAX_FRAMES];

	/* The chain as it is shown, if that differs. */
	struct frame_key shown[MAX_FRAMES + MAX_PYTHON_FRAMES];
	uint32_t shown_count;
	VECTOR(struct mapping *) scripts; /* by the numbers that a file gives them */
};

struct chain_walk {
	struct chain_builder *builder;
	const struct record *record;
	struct thread *thread;
	struct cursor runtime_frames;
	uint32_t count, user_count;
	uint16_t cpumode;
	bool has_user_chain;	  /* the record's own chain has user frames */
	bool is_record_unchecked; /* the last frame has no rules to vouch for its frame pointer */
	enum stack_cut cut;
	struct vma vma; /* of the last frame; the next is likely in it too */
};

/* chain.c */
MUST_CHECK struct error *borrow_binary(struct chain_walk *walk, const struct mapping *mapping);
MUST_CHECK struct error *find_version(struct chain_walk *walk, struct frame_key *key);
/* After a marker of user mode: any more of them are how ptop saves a cut. */
enum stack_cut read_saved_cut(struct cursor *chain);
/* Whether the kernel has ended the record's chain for its length. */
bool is_at_depth_limit(const struct record *record);

/* user_chain.c. @rest is what follows the innermost user frame in the record's chain. */
MUST_CHECK struct error *add_user_callers(struct chain_walk *walk, struct cursor rest);

/* python_chain.c and saved_chain.c fill in the shown chain, and tell how that one is cut. */
enum stack_cut add_python_frames(struct chain_walk *walk);
MUST_CHECK struct error *add_saved_frames(struct chain_walk *walk, enum stack_cut *cut);

static inline void enter_mode(struct chain_walk *walk, uint16_t cpumode)
{
	if (walk->cpumode != cpumode)
		walk->vma = (struct vma){};
	walk->cpumode = cpumode;
}

static ALWAYS_INLINE struct mapping *find_mapping(struct chain_walk *walk, uint64_t address)
{
	if (address - walk->vma.start < walk->vma.end - walk->vma.start)
		return walk->vma.mapping;

	struct vma vma = {};

	if (walk->cpumode == PERF_RECORD_MISC_USER)
		vma = space_vma_or_hole(&walk->thread->process->space, address);
	else if (walk->cpumode == PERF_RECORD_MISC_KERNEL)
		vma = machine_find_kernel_code(&walk->builder->session->machine, address);
	if (vma.mapping)
		walk->vma = vma;
	return vma.mapping;
}

static inline bool names_vary_in(const struct mapping *mapping)
{
	return mapping && mapping->binary->traits.names_vary;
}

static ALWAYS_INLINE struct error *add_frame(struct chain_walk *walk, struct mapping *mapping,
					     uint64_t address, enum frame_kind kind)
{
	struct frame_key *frame = &walk->builder->frames[walk->count++];

	*frame = (struct frame_key){ mapping, address, .cpumode = walk->cpumode, .kind = kind };
	walk->user_count += walk->cpumode == PERF_RECORD_MISC_USER;
	return UNLIKELY(names_vary_in(mapping)) ? find_version(walk, frame) : NULL;
}

static inline struct frame_key *last_frame(const struct chain_walk *walk)
{
	return &walk->builder->frames[walk->count - 1];
}

/* Most callers are in the mapping of their callee. This adds those from @start up to @end. */
static ALWAYS_INLINE void add_near_callers(struct chain_walk *walk, struct cursor *chain,
					   uint64_t start, uint64_t end)
{
	struct frame_key frame = { walk->vma.mapping, .cpumode = walk->cpumode,
				   .kind = FRAME_RETURN };
	struct frame_key *frames = walk->builder->frames + walk->count;
	struct cursor ahead = *chain;
	size_t count = 0;

	if (names_vary_in(frame.mapping))
		return;
	start = MAX(start, 1);
	end = MIN(end, PERF_CONTEXT_MAX);
	while ((frame.address = cursor_u64(&ahead)) >= start && frame.address < end)
		frames[count++] = frame;
	cursor_take(chain, count * sizeof(uint64_t));
	walk->count += count;
	walk->user_count += walk->cpumode == PERF_RECORD_MISC_USER ? count : 0;
}
