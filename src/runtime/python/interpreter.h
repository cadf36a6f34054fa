/* Tells a CPython interpreter among binaries, from its dynamic symbols alone. */
#pragma once

#include "base/units.h"
#include "runtime/python/abi.h"
#include "symbols/elf/elf_reader.h"

enum python_support { PYTHON_UNREAD, NO_PYTHON, PYTHON_UNKNOWN, PYTHON_KNOWN };

struct python_interpreter {
	enum python_support support;
	struct label version;	       /* as far as it is known */
	struct python_runtime runtime; /* of the file */
	uint64_t eval_start, eval_end; /* the offsets of the function that runs bytecode */
	uint64_t inode, size;
};

struct python_interpreter python_interpreter_in(int fd);
/* The same as a binary_inspector. It leaves @interpreter as it is if there is no file. */
void python_inspect(int fd, void *interpreter);
/* NULL for a version whose layout is not known. The places of 3.13 and later are in the file. */
const struct python_layout *python_layout_of(unsigned minor, bool is_free_threaded);
