/* Walks the frames of the Zend engine, from its global variables. */
#pragma once

#include "runtime/interpreter/walk.h"

/* These offsets vary with the version. */
enum php_field { PHP_TOP_FRAME, PHP_OPCODE_COUNT, PHP_OPCODES, PHP_PATH, PHP_FIRST_LINE };

/* This is the kind of a function, and of its definition. */
enum { PHP_INTERNAL = 1, PHP_USER, PHP_EVAL = 4 };

/* These are the same in all versions. */
enum { CALL_OPCODE, CALL_FUNCTION = 3, CALL_THIS, CALL_PREVIOUS = 6 };
enum { FUNCTION_NAME = 8, FUNCTION_SCOPE = 16, FUNCTION_HEAD_SIZE = 24, CLASS_NAME = 8 };
enum { OPCODE_LINE = 24, OPCODE_SIZE = 32 };
enum { STRING_HASH = 8, STRING_SIZE = 16, STRING_CHARACTERS = 24 };
enum { GENERATOR_FRAME = 56, GENERATOR_INNER = 152, GENERATOR_PLACEHOLDER = 184 };

#define MAX_DELEGATIONS 32
#define PHP_FUNCTION_COPY 184

WALK_INLINE __u64 php_word(const struct script_walk *walk, enum php_field field)
{
	return word_in(walk->code_copy, walk->runtime.fields[field]);
}

WALK_INLINE __u32 php_half(const struct script_walk *walk, enum php_field field)
{
	return half_in(walk->code_copy, walk->runtime.fields[field]);
}

WALK_INLINE struct script_text php_text_of(struct script_walk *walk, __u64 string)
{
	return (struct script_text){ string + STRING_CHARACTERS,
				     string ? walk_word(walk, string + STRING_SIZE) : 0 };
}

WALK_INLINE __u64 php_digest_of(struct script_walk *walk, __u64 string)
{
	if (!string)
		return 0;

	__u64 hash = walk_word(walk, string + STRING_HASH);

	return hash ? hash : walk_digest_text(walk, php_text_of(walk, string));
}

WALK_INLINE bool php_is_internal(const struct script_walk *walk)
{
	return byte_in(walk->code_copy, 0) == PHP_INTERNAL;
}

/* Copies what names the code that the walk has just met. False if it cannot. */
WALK_INLINE bool php_define(struct script_walk *walk, __u64 id, struct code_definition *to)
{
	__u64 name = word_in(walk->code_copy, FUNCTION_NAME);

	to->code = id;
	to->kind = byte_in(walk->code_copy, 0);
	to->name_size = walk_copy_text(walk, php_text_of(walk, name), to->name, sizeof(to->name));
	to->scope_size =
		walk_copy_text(walk, php_text_of(walk, walk->owner), to->scope, sizeof(to->scope));
	to->first_line = to->path_size = 0;
	if ((name && !to->name_size) || (walk->owner && !to->scope_size))
		return false;
	if (php_is_internal(walk))
		return true;
	to->first_line = (__s32)php_half(walk, PHP_FIRST_LINE);
	to->path_size = walk_copy_text(walk, php_text_of(walk, php_word(walk, PHP_PATH)), to->path,
				       sizeof(to->path));
	return to->path_size;
}

/* Each request may compile its code anew into the same memory, so no address is part of an id. */
WALK_INLINE __u64 php_identify(struct script_walk *walk)
{
	__u64 id =
		walk_mix(walk->salt, php_digest_of(walk, word_in(walk->code_copy, FUNCTION_NAME)));

	id = walk_mix(id, php_digest_of(walk, walk->owner));
	if (php_is_internal(walk))
		return id;
	id = walk_mix(id, php_digest_of(walk, php_word(walk, PHP_PATH)));
	return walk_mix(id, php_half(walk, PHP_FIRST_LINE));
}

WALK_INLINE __u32 php_line_at(struct script_walk *walk, __u64 opcode)
{
	__u64 offset = opcode - php_word(walk, PHP_OPCODES);
	__u32 line = 0;

	if (offset / OPCODE_SIZE < php_half(walk, PHP_OPCODE_COUNT) && !(offset % OPCODE_SIZE))
		walk_read(walk, &line, sizeof(line), opcode + OPCODE_LINE);
	return line & LINE_OF_RUNNING_CODE ? 0 : line;
}

/* The engine keeps its frame and its opcode in registers, and saves the latter only before a call.
 */
WALK_INLINE __u32 php_running_line(struct script_walk *walk, __u64 frame, __u64 saved)
{
	__u32 line = walk->frame_register == frame ? php_line_at(walk, walk->opcode_register) : 0;

	if (!line && (walk->frame_register || walk->opcode_register))
		line = php_line_at(walk, saved);
	return line | LINE_OF_RUNNING_CODE;
}

WALK_INLINE void php_begin(struct script_walk *walk)
{
	struct interpreter_variable globals = walk->runtime.places.state;
	__u64 address = globals.is_slot ? walk_word(walk, globals.address) : globals.address;

	walk_reset(walk);
	walk->frame = walk_word(walk, address + walk->runtime.fields[PHP_TOP_FRAME]);
}

/*
 * With `yield from`, only the innermost generator runs, and one placeholder stands for all that
 * wait for it. Each leads to the next inner one, so they are counted here and then found one by
 * one.
 */
WALK_INLINE bool php_enter_delegations(struct script_walk *walk, __u64 generator)
{
	walk->end = generator;
	for (__u32 waiting = 0; waiting <= MAX_DELEGATIONS; waiting++) {
		generator = walk_word(walk, generator + GENERATOR_INNER);
		walk->search_steps = waiting;
		if (!generator)
			return true;
	}
	return walk_cut(walk);
}

WALK_INLINE __u64 php_next_delegating_frame(struct script_walk *walk)
{
	__u64 generator = walk->end;

	walk->search_steps--;
	for (__u32 i = 0; i < MAX_DELEGATIONS && i < walk->search_steps; i++)
		generator = walk_word(walk, generator + GENERATOR_INNER);
	return walk_word(walk, generator + GENERATOR_FRAME);
}

/* False at the end. Generators and fibers add frames without a function, or without its name. */
WALK_INLINE bool php_step(struct script_walk *walk, struct walked_frame *frames)
{
	bool is_delegating = walk->search_steps;
	__u64 frame = is_delegating ? php_next_delegating_frame(walk) : walk->frame;
	__u64 *call = walk->frame_copy;
	bool is_top = !walk->frame_steps;

	walk->met_code = 0;
	if (!frame && !is_delegating)
		return false;
	if (walk->frame_steps++ >= MAX_FRAME_STEPS ||
	    !walk_read(walk, call, sizeof(walk->frame_copy), frame))
		return walk_cut(walk);
	if (!is_delegating)
		walk->frame = call[CALL_PREVIOUS];
	if (!call[CALL_FUNCTION])
		return call[CALL_THIS] + GENERATOR_PLACEHOLDER != frame ||
		       php_enter_delegations(walk, call[CALL_THIS]);
	/* An internal function is smaller, and so may end just before a page that is not there. */
	if (!walk_read(walk, walk->code_copy, PHP_FUNCTION_COPY, call[CALL_FUNCTION]) &&
	    !(walk_read(walk, walk->code_copy, FUNCTION_HEAD_SIZE, call[CALL_FUNCTION]) &&
	      php_is_internal(walk)))
		return walk_cut(walk);

	__u8 kind = byte_in(walk->code_copy, 0);
	__u64 name = word_in(walk->code_copy, FUNCTION_NAME),
	      scope = word_in(walk->code_copy, FUNCTION_SCOPE);
	__u32 line = 0;

	if (kind != PHP_INTERNAL && kind != PHP_USER && kind != PHP_EVAL)
		return walk_cut(walk);
	if (kind == PHP_INTERNAL && !name)
		return true;
	walk->owner = scope && name ? walk_word(walk, scope + CLASS_NAME) : 0;
	if (kind != PHP_INTERNAL)
		line = is_top ? php_running_line(walk, frame, call[CALL_OPCODE])
			      : php_line_at(walk, call[CALL_OPCODE]);
	return walk_add_frame(walk, frames, php_identify(walk), line);
}
