/* Tells a CPython interpreter among binaries by its symbols, whatever the file is called. */
#pragma once

#include "base/units.h"
#include "runtime/python/abi.h"
#include "symbols/elf/exports.h"

#define MAX_INTERPRETER_SPANS 128

enum python_support { PYTHON_UNREAD, NO_PYTHON, PYTHON_STRIPPED, PYTHON_UNKNOWN, PYTHON_KNOWN };

struct python_interpreter {
	enum python_support support;
	uint32_t version;	       /* as in sys.hexversion, or 0 before 3.7 */
	struct python_runtime runtime; /* of the file */
	struct code_span loop;	       /* the function that runs bytecode */
	struct code_span collector;    /* the function that collects cycles; it may be empty */
	uint64_t inode, size;

	/* The caller sets this if the file may hold a program's own code too. It stays if that is
	 * so. */
	bool has_host;
	/* These are then the interpreter's parts of it, in order. */
	struct code_span spans[MAX_INTERPRETER_SPANS];
	uint32_t span_count;
};

/* A binary_inspector. It leaves @interpreter as it is if there is no file, or no memory. */
void python_inspect(int fd, void *interpreter);
