/*
 * What the walkers of all interpreters have in common. A walker runs both in BPF and in ptop, so
 * this must compile for either.
 */
#pragma once

#include <linux/types.h>

#define MAX_WALKED_FRAMES 256
/* Some frames have no code, and do not count among those of a stack. */
#define MAX_FRAME_STEPS (4 * MAX_WALKED_FRAMES)
#define MAX_CODE_NAME 512
#define MAX_CODE_SCOPE 256
#define MAX_CODE_PATH 1024
/* A line table takes about 30 bytes a line, and is sent in pieces. */
#define LINE_TABLE_PIECE 8192
#define MAX_LINE_TABLE_PIECES 64
/* Frames and code objects are smaller than this. */
#define OBJECT_COPY_SIZE 256
#define TEXT_TAIL_WORDS 8
#define WALK_INLINE static inline __attribute__((always_inline))

struct interpreter_variable {
	__u64 address;
	__u64 is_slot; /* Then the variable's own address is in the word there. */
};

/* For a process these are addresses. For a file they count from where its offset 0 would lie. */
struct interpreter_places {
	struct interpreter_variable state, code_type;
	__u64 loop; /* This is always an offset. The mapping that has it tells where the rest is. */
};

/* libffi maps single pages of a file a second time. */
#define MIN_INTERPRETER_MAPPING (256 << 10)

static inline int interpreter_is_placed_by(const struct interpreter_places *file, __u64 offset,
					   __u64 size)
{
	return size >= MIN_INTERPRETER_MAPPING && file->loop - offset < size;
}

static inline void interpreter_place(struct interpreter_places *places, __u64 base)
{
	places->state.address += base;
	places->code_type.address += base;
}

#define ENTRY_UNPLACED 0xffffffffu
/* A line has this set if the function itself was running, as a JIT's code does not keep it current.
 */
#define LINE_OF_RUNNING_CODE 0x80000000u

struct walked_frame {
	__u64 code;	/* an id, which no other code ever has */
	__u32 position; /* It is a line, unless the code has a line table to look it up in. */
	/*
	 * Not 0 if C code called this frame. Unless it is ENTRY_UNPLACED, it tells where that C
	 * frame is, in bytes above the thread's stack pointer.
	 */
	__u32 entry;
};

/* A copy of what names a piece of code, taken while it is running and so cannot be freed. */
struct code_definition {
	__u64 code;
	__s32 first_line;
	__u32 piece; /* of the line table, from 0 */
	__u16 minor, name_size, scope_size, path_size, line_table_size;
	__u8 name_width, path_width; /* bytes a character */
	__u8 has_more;
	__u8 kind; /* This is the interpreter's own. */
	__u8 unused[2];
	__u8 name[MAX_CODE_NAME], scope[MAX_CODE_SCOPE], path[MAX_CODE_PATH];
	__u8 line_table[LINE_TABLE_PIECE]; /* only the used part is sent */
};

/* The masks show BPF's verifier that no offset leads out of a copy. */
WALK_INLINE __u64 word_in(const __u64 *copy, __u16 offset)
{
	return copy[offset / 8 % (OBJECT_COPY_SIZE / 8)];
}

WALK_INLINE __u32 half_in(const __u64 *copy, __u16 offset)
{
	return word_in(copy, offset) >> (offset & 4) * 8;
}

WALK_INLINE __u8 byte_in(const __u64 *copy, __u16 offset)
{
	return word_in(copy, offset) >> (offset & 7) * 8;
}

WALK_INLINE __u64 walk_mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

WALK_INLINE __u32 place_on_stack(__u64 stack_pointer, __u64 address)
{
	__u64 distance = address - stack_pointer;

	return distance && distance < ENTRY_UNPLACED ? distance : ENTRY_UNPLACED;
}
