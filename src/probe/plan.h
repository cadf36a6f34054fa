/*
 * Decides which instructions of a binary to probe. Nothing here touches a process, and any thread
 * may call it. The files are untrusted. Only the starts of decoded instructions are chosen, and
 * none that a kernel is known to refuse or to mishandle.
 *
 * A call's end is found by probes on the instructions that return. The kernel's return probes
 * change the stack, which breaks exceptions, fibers and Go.
 */
#pragma once

#include "base/text.h"
#include "base/vector.h"
#include "record/probe_types.h"

#define MAX_PROBED_FUNCTIONS 64
#define MAX_PROBE_SITES 512

struct probe_site {
	uint64_t offset;   /* in the file */
	uint16_t function; /* This is the position in the plan of the one whose entry it is. */
	uint8_t roles;	   /* enum probe_role */
	bool is_stepped;   /* The kernel cannot emulate it, so a hit costs several times as much. */
};

struct probed_function {
	uint64_t start; /* in the file */
	char *name;	/* as ptop shows it */
	enum allocator_call call;
	bool is_go; /* Its stack can move, and a register points to its goroutine. */
	/* Some calls leave by a jump that cannot be followed, and end only at a return site. */
	bool needs_return_sites;
};

/* All zeroes is empty. No two sites have the same offset. */
struct probe_plan {
	VECTOR(struct probed_function) functions;
	VECTOR(struct probe_site) sites;
};

/* The files of a binary. @debug is its separate debug file, or -1. */
struct plan_files {
	int binary, debug;
};

void probe_plan_deinit(struct probe_plan *plan);

/*
 * These add to a plan, which is as it was after a failure. A function that it has is not added
 * again. An error is a sentence for the user on why the function cannot be timed.
 */

/*
 * Adds every function that a user may mean by @name: overloads, static namesakes and the
 * compiler's clones too. It adds nothing if the binary has none.
 */
MUST_CHECK struct error *plan_calls_by_name(struct probe_plan *plan, struct plan_files files,
					    const char *name);
/* Adds the function that @offset is in, or the one of which that is a cold part. */
MUST_CHECK struct error *plan_calls_at(struct probe_plan *plan, struct plan_files files,
				       uint64_t offset);
/*
 * Adds the functions that allocate and free, if the binary has an allocator. The first is malloc or
 * its like. Those that free get only an entry.
 */
MUST_CHECK struct error *plan_allocator(struct probe_plan *plan, struct plan_files files);

/* Finds a site for the return address at @offset. It gives false if none is safe. */
bool plan_return_site(int fd, uint64_t offset, struct probe_site *site);
