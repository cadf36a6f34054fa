/* What is read of a CPython process, and where. It must compile for BPF too. */
#pragma once

#include "runtime/interpreter/abi.h"

/* A thread may be renamed at any time, so its name is read again after so many nanoseconds. */
#define THREAD_NAME_LIFE 50000000

/*
 * The offsets of fields in the interpreter's structures. 0 is "none" where no field can be there.
 */
struct python_layout {
	__u16 minor; /* of the version, as in 11 for 3.11 */
	__u16 first_interpreter, next_interpreter, first_thread, next_thread, thread_id;
	__u16 top_frame;	       /* for 3.11 and 3.12, the C frame that has it */
	__u16 c_top_frame, c_previous; /* in that */
	__u16 frame_size, previous, code, instruction, owner, is_entry, bytecode_copy, locals;
	__u16 code_size, name, path, first_line, line_table, code_version, bytecode_copies;
	__u16 object_header, text_header, text_kind_shift;
	__u16 shared_keys; /* in a class */
};

struct python_runtime {
	struct interpreter_places places;
	__u64 state_size;
	struct python_layout layout;
};

/* This is ITEM_THREAD_NAME, which ends with the last of its characters. */
struct python_thread_name {
	__u8 width; /* bytes a character */
	__u8 characters[128];
};
