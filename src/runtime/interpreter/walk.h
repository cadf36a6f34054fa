/*
 * The state of a walk through an interpreter whose frames lead to their own lines, as Ruby's and
 * PHP's do. All that is read is untrusted, so each step is bounded, and so is their count.
 */
#pragma once

#include <stdbool.h>

#include "runtime/interpreter/abi.h"

#define MAX_LAYOUT_FIELDS 16
#define FRAME_COPY_WORDS 7
#define MAX_SEARCH_STEPS 512
#define MAX_SCRIPT_STEPS (MAX_SEARCH_STEPS + MAX_FRAME_STEPS)

struct script_layout {
	struct interpreter_places places;
	__u16 fields[MAX_LAYOUT_FIELDS]; /* Each interpreter has an enum for these. */
	/* On aarch64 the variables of a thread lie above its thread pointer, and on x86-64 below.
	 */
	__u64 has_variables_above;
};

struct script_text {
	__u64 characters, size;
};

struct script_walk {
	struct script_layout runtime;
	__u64 salt; /* tells this program from all others */
	__u64 thread_pointer, stack_pointer;
	/* An engine may keep these in r14 and r15, or x27 and x28. They are 0 if read from outside.
	 */
	__u64 frame_register, opcode_register;
	__u64 hint; /* The walk may leave here what spares later ones of the process a search. */

	__u64 frame, end; /* The first is the next to look at. */
	__u32 search_steps, frame_steps;
	__u64 owner; /* This is the class of the code that was met last. */
	__u32 entry;
	__u64 met_code; /* If the last step added a frame, this is its code's id. Else it is 0. */
	__u32 count;
	bool is_cut;
	/* A BPF program has 512 bytes of stack for all its calls, so copies are kept here. */
	__u64 frame_copy[FRAME_COPY_WORDS], environment_copy[3], head_copy[4];
	__u64 code_copy[OBJECT_COPY_SIZE / 8];
	__u64 text_copy[TEXT_TAIL_WORDS];
	struct remote *memory; /* BPF has no use for it. */
};

#ifdef __bpf__
WALK_INLINE bool walk_read(struct script_walk *walk, void *to, __u32 size, __u64 address)
{
	return !bpf_probe_read_user(to, size, (const void *)address);
}
#else
#include "runtime/remote.h"

WALK_INLINE bool walk_read(struct script_walk *walk, void *to, __u32 size, __u64 address)
{
	return remote_read(walk->memory, address, to, size);
}
#endif

/* Gives 0 for a word that cannot be read. */
WALK_INLINE __u64 walk_word(struct script_walk *walk, __u64 address)
{
	__u64 word = 0;

	walk_read(walk, &word, sizeof(word), address);
	return word;
}

WALK_INLINE void walk_reset(struct script_walk *walk)
{
	walk->frame = walk->end = walk->met_code = 0;
	walk->search_steps = walk->frame_steps = walk->count = 0;
	walk->entry = ENTRY_UNPLACED;
	walk->is_cut = false;
}

/* Keeps the end of what is too long, which for a path tells the most. */
WALK_INLINE __u16 walk_copy_text(struct script_walk *walk, struct script_text text, __u8 *to,
				 __u32 room)
{
	__u64 size = text.size;

	/* The barrier keeps the bound on the register that BPF's verifier follows. */
	__asm__ volatile("" : "+r"(size));
	if (size > room)
		size = room;
	return walk_read(walk, to, size, text.characters + text.size - size) ? size : 0;
}

WALK_INLINE __u64 walk_digest_text(struct script_walk *walk, struct script_text text)
{
	__u64 digest = text.size;

	__builtin_memset(walk->text_copy, 0, sizeof(walk->text_copy));
	walk_copy_text(walk, text, (__u8 *)walk->text_copy, sizeof(walk->text_copy));
	for (int i = 0; i < TEXT_TAIL_WORDS; i++)
		digest = walk_mix(digest, walk->text_copy[i]);
	return digest;
}

/* Adds the frame, unless there is no room. Then it cuts the stack, and returns false. */
WALK_INLINE bool walk_add_frame(struct script_walk *walk, struct walked_frame *frames, __u64 code,
				__u32 line)
{
	__u32 count = walk->count;

	walk->is_cut = count >= MAX_WALKED_FRAMES;
	if (walk->is_cut)
		return false;
	walk->met_code = code | 1;
	frames[count % MAX_WALKED_FRAMES] =
		(struct walked_frame){ walk->met_code, line, count ? 0 : walk->entry };
	walk->count++;
	return true;
}

/* Ends the walk at a frame that makes no sense. */
WALK_INLINE bool walk_cut(struct script_walk *walk)
{
	walk->is_cut = true;
	return false;
}
