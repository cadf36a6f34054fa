/*
 * Walks the Python frames of one thread, a bounded step at a time. The same code runs in BPF and in
 * ptop, so the file that includes this one defines python_read(). All that is
 * read is untrusted: a cycle ends at one of the limits, and a frame counts only if its code object
 * has the right type.
 */
#pragma once

#include <stdbool.h>

#include "runtime/python/abi.h"

#define MAX_PYTHON_THREADS 30000
#define MAX_PYTHON_STEPS (MAX_PYTHON_THREADS + MAX_FRAME_STEPS)
/* glibc and musl keep a thread's descriptor at its thread pointer, or this little below it. */
#define MAX_DESCRIPTOR_SIZE 4096
/* Frames of this owner and above stand for a call from C, and have no code of their own. */
#define OWNED_BY_C 3

struct python_walk {
	struct python_runtime runtime;
	__u64 salt; /* tells this program from all others */
	__u64 thread_pointer, stack_pointer;
	__u64 own_thread;   /* its state in the interpreter: a hint at first, and then as found */
	__u32 threads_left; /* to be looked at in search of that */
	__u32 frame_steps;
	__u64 state, code_type;
	__u64 interpreter, thread, frame, c_frame; /* the next of each to look at */
	__u64 last_frame;			   /* that was added */
	__u64 last_path, last_path_digest;
	__u64 entry, entry_size, value; /* of the next attribute; see thread_name.h */
	/*
	 * If the last step added a frame, this is its code's id, for python_define(). Else it is 0.
	 */
	__u64 met_code;
	__u32 count;
	bool is_cut, has_subinterpreters;
	__u64 frame_copy[OBJECT_COPY_SIZE / 8], code_copy[OBJECT_COPY_SIZE / 8];
	__u64 text_copy[TEXT_TAIL_WORDS];
};

static bool python_read(struct python_walk *walk, void *to, __u32 size, __u64 address);

WALK_INLINE __u64 word_at(struct python_walk *walk, __u64 address)
{
	__u64 word = 0;

	return python_read(walk, &word, sizeof(word), address) ? word : 0;
}

struct python_text {
	__u64 characters, size; /* the latter in bytes */
	__u64 hash;		/* It has all bits set until the interpreter has needed it. */
	__u8 width;
};

/*
 * A compact string's characters follow its header, which is longer unless they are ASCII. An
 * instance of a subclass is not compact, and has their address in that place.
 */
WALK_INLINE struct python_text python_text_at(struct python_walk *walk, __u64 object)
{
	enum { WIDTH = 7, IS_COMPACT = 8, IS_ASCII = 16 };
	const struct python_layout *layout = &walk->runtime.layout;
	__u64 fields[3] = {}; /* the length, the hash and the state */

	python_read(walk, fields, sizeof(fields), object + layout->object_header);

	__u32 state = (__u32)fields[2] >> (layout->text_kind_shift & 31);
	__u64 characters = object + layout->text_header;

	if (!(state & IS_COMPACT) || !(state & IS_ASCII))
		characters += layout->minor < 12 ? 24 : 16;
	if (!(state & IS_COMPACT))
		characters = word_at(walk, characters);
	return (struct python_text){ characters, fields[0] * (state & WIDTH), fields[1],
				     state & WIDTH };
}

/* Keeps the end of what is too long, which for a path tells the most. */
WALK_INLINE __u16 copy_text(struct python_walk *walk, __u64 object, __u8 *to, __u32 room,
			    __u8 *width)
{
	struct python_text text = python_text_at(walk, object);
	__u64 size = text.size;

	*width = text.width;
	if (size > room)
		size = room;
	return python_read(walk, to, size, text.characters + text.size - size) ? size : 0;
}

/* Copies all but the line table of the code that the walk has just met. False if it cannot. */
WALK_INLINE bool python_define(struct python_walk *walk, __u64 id, struct code_definition *to)
{
	const struct python_layout *layout = &walk->runtime.layout;

	to->code = id;
	to->minor = layout->minor;
	to->first_line = (__s32)half_in(walk->code_copy, layout->first_line);
	to->name_size = copy_text(walk, word_in(walk->code_copy, layout->name), to->name,
				  sizeof(to->name), &to->name_width);
	to->path_size = copy_text(walk, word_in(walk->code_copy, layout->path), to->path,
				  sizeof(to->path), &to->path_width);
	return to->name_size;
}

/* Adds that piece of the line table. If it cannot be read, it is empty and the last. */
WALK_INLINE void python_define_piece(struct python_walk *walk, __u32 piece,
				     struct code_definition *to)
{
	const struct python_layout *layout = &walk->runtime.layout;
	__u64 table = word_in(walk->code_copy, layout->line_table) + layout->object_header;
	__u64 done = (__u64)piece * LINE_TABLE_PIECE, left = word_at(walk, table) - done;
	__u64 size = left > LINE_TABLE_PIECE ? LINE_TABLE_PIECE : left;

	to->piece = piece;
	/* The bytes follow the size and a hash. */
	to->line_table_size = python_read(walk, to->line_table, size, table + 16 + done) ? size : 0;
	to->has_more = to->line_table_size && left > size && piece + 1 < MAX_LINE_TABLE_PIECES;
}

WALK_INLINE __u64 digest_of_text(struct python_walk *walk, __u64 object)
{
	struct python_text text = python_text_at(walk, object);
	__u64 size = text.size, digest = size;

	if (~text.hash)
		return text.hash;
	if (size > sizeof(walk->text_copy))
		size = sizeof(walk->text_copy);
	__builtin_memset(walk->text_copy, 0, sizeof(walk->text_copy));
	python_read(walk, walk->text_copy, size, text.characters + text.size - size);
	for (int i = 0; i < TEXT_TAIL_WORDS; i++)
		digest = walk_mix(digest, walk->text_copy[i]);
	return digest;
}

/* A new code object often takes the address of a freed one, and so do its parts. */
WALK_INLINE __u64 identify_code(struct python_walk *walk, __u64 code)
{
	const struct python_layout *layout = &walk->runtime.layout;
	__u32 version = layout->code_version ? half_in(walk->code_copy, layout->code_version) : 0;
	__u64 id = walk_mix(walk_mix(walk->salt, code), version);
	__u64 path = word_in(walk->code_copy, layout->path);

	id = walk_mix(id, half_in(walk->code_copy, layout->first_line));
	id = walk_mix(id, word_in(walk->code_copy, layout->line_table));
	if (version)
		return id | 1;
	if (path != walk->last_path)
		walk->last_path_digest = digest_of_text(walk, path);
	walk->last_path = path;
	id = walk_mix(id, walk->last_path_digest);
	return walk_mix(id, digest_of_text(walk, word_in(walk->code_copy, layout->name))) | 1;
}

WALK_INLINE __u32 instruction_in(struct python_walk *walk, __u64 code)
{
	const struct python_layout *layout = &walk->runtime.layout;
	__s64 offset = (__s32)half_in(walk->frame_copy, layout->instruction);
	__u64 bytecode = code + layout->code_size;
	__u32 copy = layout->bytecode_copy ? half_in(walk->frame_copy, layout->bytecode_copy) : 0;

	/* Without the GIL, each thread runs a copy of its own. */
	if (copy)
		bytecode = word_at(walk, word_in(walk->code_copy, layout->bytecode_copies) +
						 8 * (1 + (__u64)copy));
	if (layout->minor == 10)
		offset *= 2;
	else if (layout->minor > 10)
		offset = (__s64)(word_in(walk->frame_copy, layout->instruction) - bytecode);
	return offset < 0 ? 0 : offset;
}

WALK_INLINE __u32 entry_of(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->runtime.layout;
	__u64 c_frame = walk->c_frame;

	if (!layout->owner)
		return ENTRY_UNPLACED;
	if (!layout->is_entry || !byte_in(walk->frame_copy, layout->is_entry))
		return 0;
	walk->c_frame = word_at(walk, c_frame + layout->c_previous);
	return place_on_stack(walk->stack_pointer, c_frame);
}

WALK_INLINE bool step_frame(struct python_walk *walk, struct walked_frame *frames)
{
	const struct python_layout *layout = &walk->runtime.layout;
	__u64 frame = walk->frame, count = walk->count;

	if (count >= MAX_WALKED_FRAMES || walk->frame_steps++ >= MAX_FRAME_STEPS ||
	    !python_read(walk, walk->frame_copy, layout->frame_size % OBJECT_COPY_SIZE, frame))
		return false;
	walk->frame = word_in(walk->frame_copy, layout->previous);
	if (layout->owner && byte_in(walk->frame_copy, layout->owner) >= OWNED_BY_C) {
		if (count && !frames[(count - 1) % MAX_WALKED_FRAMES].entry)
			frames[(count - 1) % MAX_WALKED_FRAMES].entry =
				place_on_stack(walk->stack_pointer, frame);
		return true;
	}

	/* From 3.14 on, the lowest bit says how the reference is counted. */
	__u64 code = word_in(walk->frame_copy, layout->code) & ~(__u64)1;

	/* The innermost frame may be half made or half gone. */
	if (!python_read(walk, walk->code_copy, layout->code_size % OBJECT_COPY_SIZE, code) ||
	    word_in(walk->code_copy, layout->object_header - 8) != walk->code_type)
		return !count;

	struct walked_frame *result = &frames[count % MAX_WALKED_FRAMES];

	result->code = identify_code(walk, code);
	result->position = instruction_in(walk, code);
	result->entry = entry_of(walk);
	walk->count++;
	walk->last_frame = frame;
	walk->met_code = result->code;
	return true;
}

/* Whether @thread is the state of the walk's own thread, and runs some code. */
WALK_INLINE bool enter_thread(struct python_walk *walk, __u64 thread)
{
	const struct python_layout *layout = &walk->runtime.layout;

	if (walk->thread_pointer - word_at(walk, thread + layout->thread_id) >= MAX_DESCRIPTOR_SIZE)
		return false;
	walk->frame = walk->c_frame = word_at(walk, thread + layout->top_frame);
	if (layout->c_previous)
		walk->frame = word_at(walk, walk->c_frame + layout->c_top_frame);
	walk->own_thread = thread;
	return walk->frame;
}

WALK_INLINE __u64 address_of_variable(struct python_walk *walk,
				      struct interpreter_variable variable)
{
	return variable.is_slot ? word_at(walk, variable.address) : variable.address;
}

/*
 * The GIL is a mutex and two conditions within _PyRuntime. Python's other locks lie elsewhere, or
 * have their threads sleep on a semaphore that does. The walk must have begun.
 */
WALK_INLINE bool python_is_gil(const struct python_walk *walk, __u64 futex)
{
	return walk->state && futex - walk->state < walk->runtime.state_size;
}

/* The fields up to @own_thread must have been set, and @threads_left must be before a step. */
WALK_INLINE void python_begin(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->runtime.layout;

	walk->count = walk->frame_steps = 0;
	walk->is_cut = false;
	walk->thread = walk->frame = walk->last_path = 0;
	walk->state = address_of_variable(walk, walk->runtime.places.state);
	walk->code_type = address_of_variable(walk, walk->runtime.places.code_type);
	walk->interpreter = word_at(walk, walk->state + layout->first_interpreter);
	walk->has_subinterpreters = word_at(walk, walk->interpreter + layout->next_interpreter);

	__u64 hint = walk->own_thread;

	walk->own_thread = 0;
	/* With subinterpreters, a thread may have frames in several. */
	if (walk->interpreter && hint && !walk->has_subinterpreters && enter_thread(walk, hint))
		walk->interpreter = 0;
}

/* False at the end. The newest interpreter comes first, as its frames are the innermost. */
WALK_INLINE bool python_step(struct python_walk *walk, struct walked_frame *frames)
{
	const struct python_layout *layout = &walk->runtime.layout;

	walk->met_code = 0;
	if (walk->frame) {
		walk->is_cut = !step_frame(walk, frames);
		return !walk->is_cut;
	}
	if (!walk->threads_left)
		return false;
	walk->threads_left--;
	if (walk->thread) {
		walk->thread = enter_thread(walk, walk->thread)
				       ? 0
				       : word_at(walk, walk->thread + layout->next_thread);
		return true;
	}
	if (!walk->interpreter)
		return false;
	walk->thread = word_at(walk, walk->interpreter + layout->first_thread);
	walk->interpreter = word_at(walk, walk->interpreter + layout->next_interpreter);
	return true;
}
