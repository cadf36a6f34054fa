/*
 * Where V8 keeps what. Node exports much of that as constants for debuggers. The rest is in a
 * table, with a row for each version of V8 that a supported Node has.
 */
#pragma once

#include "base/macros.h"
#include "symbols/elf/exports.h"

#define MAX_BYTECODES 256
#define OPERAND_SCALES 3

enum v8_support { V8_UNREAD, NO_V8, V8_UNKNOWN, V8_KNOWN };

/* These are offsets in objects, unless they say otherwise. One that this V8 lacks is 0. */
struct v8_layout {
	uint32_t map_type, first_other_type; /* Each type below the latter is of a string. */
	uint32_t type_of_map, type_of_code, type_of_stream, type_of_bytecode, type_of_shared;
	uint32_t type_of_script, type_of_scope, type_of_vector, type_of_function,
		last_function_type;

	uint32_t function_shared;
	uint32_t shared_data, shared_name, shared_script;
	uint32_t scope_local_count, scope_first_local, scope_start; /* These count slots. */
	uint32_t script_source, script_name;
	uint32_t bytecode_data, bytecode_positions;

	uint32_t code_start, code_size, code_flags, code_data, code_positions;
	uint32_t baseline_kind;
	/* These count the slots of deoptimization data. */
	uint32_t deopt_literals, deopt_id, deopt_shared, deopt_inlinings;
	uint32_t wrapper_shared;

	uint32_t vector_slot; /* A frame has its feedback vector so many words below rbp. */
};

struct v8_file {
	enum v8_support support;
	uint32_t major, minor;
	struct v8_layout layout;
	struct code_span
		builtins; /* V8's own generated code lies there, and has no unwind rules. */
	/* These are by scale and then by bytecode. The count is 0 if the file does not tell them.
	 */
	uint8_t bytecode_sizes[OPERAND_SCALES * MAX_BYTECODES];
	uint32_t bytecode_count;
};

/* This is a binary_inspector for a struct v8_file, which it leaves if there is no file or memory.
 */
void v8_inspect(int fd, void *file);
/* Tells quickly whether a program has, or loads, a V8 of a known version. Accepts -1. */
bool v8_knows_program(int fd);
