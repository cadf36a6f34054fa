/* The chain of one sample while it is put together, for chain.c and its helpers. */
#pragma once

#include "callchain/chain.h"
#include "machine/sampled_maps.h"

#define MAX_FRAMES (RECORD_MAX_SIZE / sizeof(uint64_t) + MAX_UNWOUND_FRAMES + 8)

struct chain_builder {
	struct chain_config config;
	struct unwinder *unwinder;
	bool cannot_unwind;
	struct chain_outcome outcome;
	struct {
		uint64_t binary_serial, offset;
	} last_root; /* Most chains of frame pointers end where the one before did. */
	struct unwound unwound;
	struct stepped_frames stepped;
	struct frame_key frames[MAX_FRAMES];

	/* The chain as it is shown, if that differs. */
	struct frame_key shown[MAX_FRAMES + MAX_RUNTIME_FRAMES + 2];
	uint32_t shown_count;
	VECTOR(struct script_function *) scripts; /* by the numbers that a file gives them */
};

struct chain_walk {
	struct chain_builder *builder;
	const struct record *record;
	struct thread *thread;
	bool has_runtime_frames;
	uint32_t count, user_count;
	uint16_t cpumode;
	bool has_user_chain;  /* the record's own chain has user frames */
	bool is_fp_unchecked; /* the last frame has no rules to vouch for its frame pointer */
	bool is_uncacheable;  /* The chain depends on more than the key of the cache has. */
	uint8_t return_slot;  /* as in struct cached_chain */
	enum stack_cut cut;
	uint64_t last_address; /* of the last frame */
	/* It was found last, so the next address is likely in it too. */
	const struct sampled_vma *vma;
};

/* chain.c */
MUST_CHECK struct error *find_version(struct chain_walk *walk, struct frame_key *key);
/* After a marker of user mode: any more of them are how ptop saves a cut. */
enum stack_cut read_saved_cut(struct cursor *chain);
/* Whether the kernel has ended the record's chain for its length. */
bool is_at_depth_limit(const struct record *record);

/* user_chain.c. @rest is what follows the innermost user frame in the record's chain. */
MUST_CHECK struct error *add_user_callers(struct chain_walk *walk, struct cursor rest);

/* saved_chain.c. It fills in the shown chain if the sample has one. */
void add_saved_frames(struct chain_walk *walk);

static inline void enter_mode(struct chain_walk *walk, uint16_t cpumode)
{
	if (walk->cpumode != cpumode)
		walk->vma = NULL;
	walk->cpumode = cpumode;
}

/* Sets walk->vma to the code at @address, or to NULL if there is none. */
static ALWAYS_INLINE MUST_CHECK struct error *find_vma(struct chain_walk *walk, uint64_t address)
{
	if (walk->vma && sampled_vma_has(walk->vma, address))
		return NULL;
	return sampled_maps_find(walk->thread, walk->cpumode, address, &walk->vma);
}

/* find_vma() must have been called for the address. */
static ALWAYS_INLINE struct error *add_frame(struct chain_walk *walk, uint64_t address,
					     enum frame_kind kind)
{
	struct frame_key *frame = &walk->builder->frames[walk->count++];
	const struct sampled_vma *vma = walk->vma;

	if (vma)
		frame_key_set(frame, vma->binary, sampled_vma_offset(vma, address),
			      frame_tail_of(walk->cpumode, vma->copy, kind));
	else
		frame_key_set(frame, NULL, address, frame_tail_of(walk->cpumode, 0, kind));
	walk->last_address = address;
	walk->user_count += walk->cpumode == PERF_RECORD_MISC_USER;
	return UNLIKELY(binary_is_jit(frame->binary)) ? find_version(walk, frame) : NULL;
}

static inline struct code_range code_range_of(const struct sampled_vma *vma)
{
	return (struct code_range){
		.start = vma->start, .end = vma->end, .offset = vma->offset, .binary = vma->binary
	};
}

static inline struct frame_key *last_frame(const struct chain_walk *walk)
{
	return &walk->builder->frames[walk->count - 1];
}

/*
 * Most callers are in the same code as their callee, which walk->vma must be. This adds those whose
 * addresses lie in it, and from @start up to @end. It is only a shortcut, and may add none.
 */
static ALWAYS_INLINE void add_near_callers(struct chain_walk *walk, struct cursor *chain,
					   uint64_t start, uint64_t end)
{
	const struct sampled_vma *vma = walk->vma;

	if (!vma || binary_is_jit(vma->binary))
		return;

	struct frame_key *frames = walk->builder->frames + walk->count;
	struct binary *binary = vma->binary;
	uint64_t bias = vma->start - vma->offset,
		 tail = frame_tail_of(walk->cpumode, vma->copy, FRAME_RETURN);
	const uint8_t *words = chain->at;
	size_t most = chain->swap ? 0 : chain->left / sizeof(uint64_t), count = 0;

	start = MAX(MAX(start, vma->start), 1);
	end = MAX(start, MIN(MIN(end, vma->end), PERF_CONTEXT_MAX));
	for (uint64_t address; count < most; count++) {
		memcpy(&address, words + count * sizeof(address), sizeof(address));
		if (address - start >= end - start)
			break;
		frame_key_set(&frames[count], binary, address - bias, tail);
	}
	if (count)
		walk->last_address = frames[count - 1].offset + bias;
	cursor_take(chain, count * sizeof(uint64_t));
	walk->count += count;
	walk->user_count += walk->cpumode == PERF_RECORD_MISC_USER ? count : 0;
}
