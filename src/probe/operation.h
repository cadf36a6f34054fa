/* What the planner must know of one machine instruction. */
#pragma once

#include "base/macros.h"

#define MAX_INSTRUCTION_SIZE 15

enum control {
	CONTROL_NEXT,
	CONTROL_CALL,
	CONTROL_BRANCH, /* It goes to its target or to the next instruction. */
	CONTROL_JUMP,
	CONTROL_INDIRECT_JUMP,
	CONTROL_RETURN,
	CONTROL_TRAP,
};

/* What an instruction may overwrite. */
enum clobber {
	CLOBBERS_FIRST_ARGUMENT = 1 << 0,
	CLOBBERS_LATER_ARGUMENT = 1 << 1, /* the second or the third */
	CLOBBERS_RESULT = 1 << 2,
	CLOBBERS_RETURN_ADDRESS = 1 << 3,
	CLOBBERS_STACK_POINTER = 1 << 4,
};

#define UNKNOWN_DEPTH INT32_MIN

struct operation {
	uint64_t offset;
	/* This is the distance to where it jumps, or to the data that it refers to. */
	int64_t distance;
	int32_t pushed; /* in bytes, or UNKNOWN_DEPTH */
	enum control control;
	uint8_t size, clobbers;
	bool has_target;
	bool is_safe, is_emulated;
	bool is_barrier; /* No probe moves past it, as it may take long or do anything. */
	bool is_padding;
	bool begins_with_lock; /* Older glibc jumps over that prefix while it has one thread. */
};

/* These give false for bytes that are no instruction. They leave the offset 0. */
bool decode_x86_64(const uint8_t *bytes, size_t size, struct operation *operation);
bool decode_aarch64(const uint8_t *bytes, size_t size, struct operation *operation);

static inline uint64_t operation_end(const struct operation *operation)
{
	return operation->offset + operation->size;
}

/* Tells whether a probe on the next instruction sees the same pass, with @kept unchanged. */
static inline bool operation_is_passable(const struct operation *operation, uint8_t kept)
{
	return operation->control == CONTROL_NEXT && !operation->is_barrier &&
	       !(operation->clobbers & kept);
}
