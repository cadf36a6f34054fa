/*
 * A BPF program that takes an interpreter's frames at the moment of each sample, as the runtime
 * sees it. A layout is whatever that program needs in order to walk, in the runtime's own form.
 */
#pragma once

#include "base/error.h"

typedef struct error *definition_sink(void *context, const void *bytes, size_t size);

struct bpf_walker {
	/*
	 * Tells of an interpreter's file, so that a new process which runs it is walked at once.
	 * The first call loads the program. If that fails, it returns false, and so do all later
	 * calls.
	 */
	bool (*add_file)(struct bpf_walker *walker, uint64_t inode, uint64_t size,
			 const void *layout);
	/* Tells what a process runs. A NULL layout says that it runs no interpreter. */
	void (*set_process)(struct bpf_walker *walker, int32_t pid, const void *layout);
	/* Passes on the definitions of the code that has been met since the last call. */
	struct error *(*read_definitions)(struct bpf_walker *walker, definition_sink *sink,
					  void *context);
	/* Makes the program define each piece of code again when it next meets it. */
	void (*forget_definitions)(struct bpf_walker *walker);
	const char *failure; /* This tells why the program could not be loaded, or is NULL. */
};
