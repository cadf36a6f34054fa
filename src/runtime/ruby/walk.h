/* Walks the frames of CRuby, from the execution context that the thread has in its local storage.
 */
#pragma once

#include "runtime/interpreter/walk.h"

/* These vary with the version. Each is an offset, unless it says otherwise, and 0 if there is none.
 */
enum ruby_field {
	RUBY_MINOR, /* 1 is for 3.1, and 5 for 4.0. */
	RUBY_FRAME_SIZE,
	RUBY_THREAD_CONTEXT,
	RUBY_LINE_ENTRIES,
	RUBY_CLASS_PATH,
	RUBY_CLASS_ATTACHED,
	RUBY_SINGLETON_FLAG,
};

/* This is the kind of a definition. */
enum { RUBY_INSTANCE_METHOD, RUBY_SINGLETON_METHOD, RUBY_MAIN_FILE, RUBY_REQUIRED_FILE };

/* These are the same in all versions. */
enum { CONTEXT_STACK, CONTEXT_STACK_SIZE, CONTEXT_FRAME, CONTEXT_TAG, CONTEXT_THREAD = 6 };
enum { CONTROL_PC, CONTROL_ISEQ = 2, CONTROL_ENVIRONMENT = 4 };
enum { ENVIRONMENT_METHOD, ENVIRONMENT_OUTER, ENVIRONMENT_FLAGS };
enum { BODY_SIZE = 4, BODY_CODE = 8, BODY_PATH = 64, BODY_LABEL = 80, BODY_FIRST_LINE = 88 };
enum { TYPE_MASK = 0x1f, TYPE_CLASS = 2, TYPE_MODULE, TYPE_STRING = 5, TYPE_ARRAY = 7 };
enum {
	MEMO_MASK = 0xf01f,
	MEMO_OF_VARIABLES = 0x201a,
	MEMO_OF_METHOD = 0x601a,
	MEMO_OF_ISEQ = 0x701a
};
enum { IS_LOCAL = 2, IS_OF_C = 0x80, MAGIC_MASK = 0x7fff0001, MAGIC_OF_DUMMY = 0x79990001 };

#define RUBY_MAIN_LABEL "<main>"
#define RUBY_REQUIRED_LABEL "<top (required)>"
#define RUBY_BODY_COPY 152
#define MAX_BLOCK_DEPTH 12
#define MAX_VM_STACK_WORDS (1 << 27)

WALK_INLINE __u16 ruby_field(const struct script_walk *walk, enum ruby_field field)
{
	return walk->runtime.fields[field];
}

WALK_INLINE __u64 ruby_flags_of(struct script_walk *walk, __u64 value)
{
	return value > 4096 && !(value & 7) ? walk_word(walk, value) : 0;
}

WALK_INLINE struct script_text ruby_text_of(struct script_walk *walk, __u64 string)
{
	enum { IS_ON_HEAP = 0x2000, LENGTH_SHIFT = 14, LENGTH_MASK = 31 };
	__u64 *words = walk->head_copy; /* The flags and the class come first. */

	walk_read(walk, words, sizeof(walk->head_copy), string);
	if ((words[0] & TYPE_MASK) != TYPE_STRING)
		return (struct script_text){};
	if (words[0] & IS_ON_HEAP)
		return (struct script_text){ words[3], words[2] };
	if (ruby_field(walk, RUBY_MINOR) == 1)
		return (struct script_text){ string + 16, words[0] >> LENGTH_SHIFT & LENGTH_MASK };
	return (struct script_text){ string + 24, words[2] };
}

/* It is a string, or an array of the path as it was given and the real one. */
WALK_INLINE struct script_text ruby_path_of(struct script_walk *walk, __u64 object)
{
	enum { IS_EMBEDDED = 0x2000 };
	__u64 flags = ruby_flags_of(walk, object);

	if ((flags & TYPE_MASK) != TYPE_ARRAY)
		return ruby_text_of(walk, object);

	__u64 elements = flags & IS_EMBEDDED ? object + 16 : walk_word(walk, object + 32);
	struct script_text real = ruby_text_of(walk, walk_word(walk, elements + 8));

	return real.size ? real : ruby_text_of(walk, walk_word(walk, elements));
}

/* Up to 3.2, a class has its path, and a singleton its object, as the first of its variables. */
WALK_INLINE __u64 ruby_class_field(struct script_walk *walk, __u64 class, enum ruby_field field)
{
	enum { EXTENSION_OF_3_1 = 24, TABLE = 8, ENTRIES = 48, RECORD = 16, VARIABLES_OF_3_2 = 32 };

	if (ruby_field(walk, field))
		return walk_word(walk, class + ruby_field(walk, field));
	if (ruby_field(walk, RUBY_MINOR) == 2)
		return walk_word(walk, walk_word(walk, class + VARIABLES_OF_3_2));

	__u64 table = walk_word(walk, walk_word(walk, class + EXTENSION_OF_3_1) + TABLE);

	return walk_word(walk, walk_word(walk, table + ENTRIES) + RECORD);
}

WALK_INLINE void ruby_define_scope(struct script_walk *walk, struct code_definition *to)
{
	enum { IS_FROZEN = 0x800 };
	__u64 class = walk->owner, flags = ruby_flags_of(walk, class);

	to->kind = RUBY_INSTANCE_METHOD;
	to->scope_size = 0;
	if ((flags & TYPE_MASK) == TYPE_CLASS && flags & ruby_field(walk, RUBY_SINGLETON_FLAG)) {
		to->kind = RUBY_SINGLETON_METHOD;
		class = ruby_class_field(walk, class, RUBY_CLASS_ATTACHED);
		flags = ruby_flags_of(walk, class);
	}
	if ((flags & TYPE_MASK) != TYPE_CLASS && (flags & TYPE_MASK) != TYPE_MODULE)
		return;

	__u64 path = ruby_class_field(walk, class, RUBY_CLASS_PATH);

	if (ruby_flags_of(walk, path) & IS_FROZEN)
		to->scope_size = walk_copy_text(walk, ruby_text_of(walk, path), to->scope,
						sizeof(to->scope));
}

/*
 * The label of a file's top level is a literal of the interpreter. A forked worker has not mapped
 * that page until it touches it, and BPF cannot fault it in, but the size tells which label it is.
 */
WALK_INLINE bool ruby_define_top_level(struct script_walk *walk, __u64 label_size,
				       struct code_definition *to)
{
	enum { BODY_TYPE, TYPE_OF_TOP = 0, TYPE_OF_MAIN = 7 };
	__u32 type = half_in(walk->code_copy, BODY_TYPE);
	bool is_main = label_size == sizeof(RUBY_MAIN_LABEL) - 1;

	to->kind = is_main ? RUBY_MAIN_FILE : RUBY_REQUIRED_FILE;
	return (type == TYPE_OF_TOP || type == TYPE_OF_MAIN) &&
	       (is_main || label_size == sizeof(RUBY_REQUIRED_LABEL) - 1);
}

/* Copies what names the code that the walk has just met. False if it cannot. */
WALK_INLINE bool ruby_define(struct script_walk *walk, __u64 id, struct code_definition *to)
{
	struct script_text label = ruby_text_of(walk, word_in(walk->code_copy, BODY_LABEL));

	to->code = id;
	/* Up to 3.1 it is a tagged integer. */
	to->first_line = (__s32)half_in(walk->code_copy, BODY_FIRST_LINE) >>
			 (ruby_field(walk, RUBY_MINOR) == 1);
	to->name_size = walk_copy_text(walk, label, to->name, sizeof(to->name));
	to->path_size =
		walk_copy_text(walk, ruby_path_of(walk, word_in(walk->code_copy, BODY_PATH)),
			       to->path, sizeof(to->path));
	ruby_define_scope(walk, to);
	return to->name_size || ruby_define_top_level(walk, label.size, to);
}

/*
 * Counts the instructions up to @position that begin an entry of the line table. The first ones
 * have their counts in 7 bits each. The others have a bit each, in blocks with running totals.
 */
WALK_INLINE __u32 ruby_rank_at(struct script_walk *walk, __u64 table, __u64 position)
{
	enum { FIRST_ONES = 54, FIRST_BLOCK = 48, BLOCK_SIZE = 80, BITS = 16 };

	if (position < FIRST_ONES)
		return walk_word(walk, table + position / 9 * 8) >> position % 9 * 7 & 0x7f;
	position -= FIRST_ONES;

	__u64 block = table + FIRST_BLOCK + position / 512 * BLOCK_SIZE, word = position % 512 / 64;
	__u64 *totals = walk->head_copy, bits = walk_word(walk, block + BITS + word * 8);

	walk_read(walk, totals, 2 * sizeof(*totals), block);
	return (__u32)totals[0] + (word ? totals[1] >> (word - 1) * 9 & 0x1ff : 0) +
	       __builtin_popcountll(bits << (63 - position % 64));
}

/* The pc is that of the next instruction. */
WALK_INLINE __u32 ruby_line_at(struct script_walk *walk, __u64 pc)
{
	enum { ENTRY_COUNT = 16, RANKS = 24, ENTRY_SIZE = 12 };
	__u16 entries = ruby_field(walk, RUBY_LINE_ENTRIES);
	__u64 position = (pc - word_in(walk->code_copy, BODY_CODE)) / 8;
	__u32 count = half_in(walk->code_copy, entries + ENTRY_COUNT), rank = 1, line = 0;

	if (position > half_in(walk->code_copy, BODY_SIZE))
		return 0;
	if (count > 1)
		rank = ruby_rank_at(walk, word_in(walk->code_copy, entries + RANKS),
				    position - (position != 0));
	if (rank && rank <= count)
		walk_read(walk, &line, sizeof(line),
			  word_in(walk->code_copy, entries) + (rank - 1ull) * ENTRY_SIZE);
	return line & LINE_OF_RUNNING_CODE ? 0 : line;
}

/* A block's environment leads to that of its method, which has the method's entry. */
WALK_INLINE __u64 ruby_owner_of(struct script_walk *walk, __u64 *environment)
{
	enum { METHOD_OF_VARIABLES = 8, METHOD_OWNER = 32 };

	for (int i = 0; i < MAX_BLOCK_DEPTH && !(environment[ENVIRONMENT_FLAGS] & IS_LOCAL); i++)
		walk_read(walk, environment, sizeof(walk->environment_copy),
			  (environment[ENVIRONMENT_OUTER] & ~3ull) - 16);

	__u64 method =
		environment[ENVIRONMENT_FLAGS] & IS_LOCAL ? environment[ENVIRONMENT_METHOD] : 0;
	__u64 flags = ruby_flags_of(walk, method);

	/* Once a method has matched a regular expression, its special variables stand in between.
	 */
	if ((flags & MEMO_MASK) == MEMO_OF_VARIABLES) {
		method = walk_word(walk, method + METHOD_OF_VARIABLES);
		flags = ruby_flags_of(walk, method);
	}
	return (flags & MEMO_MASK) == MEMO_OF_METHOD ? walk_word(walk, method + METHOD_OWNER) : 0;
}

/* New code often takes the address of freed code, and so do its parts. */
WALK_INLINE __u64 ruby_identify(struct script_walk *walk, __u64 iseq)
{
	const __u64 *body = walk->code_copy;
	__u64 id = walk_mix(walk_mix(walk->salt, iseq), walk->owner);

	id = walk_mix(walk_mix(id, word_in(body, 0)), word_in(body, BODY_CODE));
	id = walk_mix(walk_mix(id, word_in(body, BODY_PATH)), half_in(body, BODY_FIRST_LINE));
	return walk_mix(id, walk_digest_text(walk, ruby_text_of(walk, word_in(body, BODY_LABEL))));
}

/* Methods that are written in C are left out, so their time is that of their callers. */
WALK_INLINE bool ruby_step_frame(struct script_walk *walk, struct walked_frame *frames)
{
	__u64 *control = walk->frame_copy, *environment = walk->environment_copy,
	      *iseq = walk->head_copy;
	bool is_top = !walk->frame_steps;

	if (walk->frame_steps++ >= MAX_FRAME_STEPS ||
	    !walk_read(walk, control, sizeof(walk->frame_copy), walk->frame) ||
	    !walk_read(walk, environment, sizeof(walk->environment_copy),
		       control[CONTROL_ENVIRONMENT] - 16))
		return walk_cut(walk);
	walk->frame += ruby_field(walk, RUBY_FRAME_SIZE);
	if (environment[ENVIRONMENT_FLAGS] & IS_OF_C || !control[CONTROL_ISEQ] ||
	    (environment[ENVIRONMENT_FLAGS] & MAGIC_MASK) == MAGIC_OF_DUMMY)
		return true;
	/* The innermost frame may be half made. */
	if (!walk_read(walk, iseq, sizeof(walk->head_copy), control[CONTROL_ISEQ]) ||
	    (iseq[0] & MEMO_MASK) != MEMO_OF_ISEQ ||
	    !walk_read(walk, walk->code_copy, RUBY_BODY_COPY, iseq[2]))
		return is_top || walk_cut(walk);
	walk->owner = ruby_owner_of(walk, environment);
	return walk_add_frame(walk, frames, ruby_identify(walk, control[CONTROL_ISEQ]),
			      ruby_line_at(walk, control[CONTROL_PC]) |
				      (is_top ? LINE_OF_RUNNING_CODE : 0));
}

/* A context has its frame inside its stack, and its thread points back to it. */
WALK_INLINE bool ruby_enter_context(struct script_walk *walk, __u64 distance)
{
	__u64 variable =
		walk->thread_pointer + (walk->runtime.has_variables_above ? distance : -distance);
	__u64 address = walk_word(walk, variable), *context = walk->frame_copy;

	if (address < 4096 || address & 7 ||
	    !walk_read(walk, context, sizeof(walk->frame_copy), address) ||
	    context[CONTEXT_STACK_SIZE] > MAX_VM_STACK_WORDS ||
	    context[CONTEXT_FRAME] - context[CONTEXT_STACK] >= context[CONTEXT_STACK_SIZE] * 8 ||
	    walk_word(walk, context[CONTEXT_THREAD] + ruby_field(walk, RUBY_THREAD_CONTEXT)) !=
		    address)
		return false;
	walk->frame = context[CONTEXT_FRAME];
	walk->end = context[CONTEXT_STACK] + context[CONTEXT_STACK_SIZE] * 8;
	/* Each call from C into Ruby keeps a tag on the native stack, for exceptions. */
	walk->entry = place_on_stack(walk->stack_pointer, context[CONTEXT_TAG]);
	return true;
}

WALK_INLINE void ruby_begin(struct script_walk *walk)
{
	walk_reset(walk);
	if (walk->hint)
		ruby_enter_context(walk, walk->hint);
}

/* False at the end. No symbol tells where the thread's variable is, so it is sought once. */
WALK_INLINE bool ruby_step(struct script_walk *walk, struct walked_frame *frames)
{
	walk->met_code = 0;
	if (walk->hint)
		return walk->frame < walk->end && ruby_step_frame(walk, frames);
	if (walk->search_steps++ >= MAX_SEARCH_STEPS)
		return false;
	if (ruby_enter_context(walk, walk->search_steps * 8ull))
		walk->hint = walk->search_steps * 8ull;
	return true;
}
