/* What is read of a CPython process, and where. It must compile for BPF too. */
#pragma once

#include <linux/types.h>

#define MAX_PYTHON_FRAMES 256
#define MAX_PYTHON_NAME 512
#define MAX_PYTHON_PATH 1024
#define MAX_LINE_TABLE 8192

/*
 * The offsets of fields in the interpreter's structures. 0 is "none" where no field can be there.
 */
struct python_layout {
	__u16 minor; /* of the version, as in 11 for 3.11 */
	__u16 first_interpreter, next_interpreter, first_thread, next_thread, thread_id;
	__u16 top_frame;	       /* for 3.11 and 3.12, the C frame that has it */
	__u16 c_top_frame, c_previous; /* in that */
	__u16 frame_size, previous, code, instruction, owner, is_entry, bytecode_copy;
	__u16 code_size, name, path, first_line, line_table, code_version, bytecode_copies;
	__u16 object_header, text_header, text_kind_shift;
};

/* For a process these are addresses. For a file they count from where its offset 0 would lie. */
struct python_runtime {
	__u64 runtime, code_type;
	struct python_layout layout;
};

#define ENTRY_UNPLACED 0xffffffffu

struct python_frame {
	__u64 code;	   /* an id, which no other code object ever has */
	__u32 instruction; /* in bytes */
	/*
	 * Not 0 if C code called this frame. From 3.11 on it tells where that C frame is, in bytes
	 * above the thread's stack pointer.
	 */
	__u32 entry;
};

/* A copy of what names a code object, taken while it is running and so cannot be freed. */
struct python_definition {
	__u64 code;
	__s32 first_line;
	__u16 minor, name_size, path_size, line_table_size;
	__u8 name_width, path_width; /* bytes a character */
	__u8 unused[2];
	__u8 name[MAX_PYTHON_NAME], path[MAX_PYTHON_PATH];
	__u8 line_table[MAX_LINE_TABLE]; /* only the used part is sent */
};
