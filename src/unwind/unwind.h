/* From a copy of a thread's registers and stack to its call chain. */
#pragma once

#include "record/record.h"
#include "symbols/binary.h"

#define MAX_UNWOUND_FRAMES 1024

enum unwinder_kind { UNWINDER_LIBDW, UNWINDER_LIBUNWIND };

/* Code in an address space: address @start is offset @offset of the binary. */
struct code_range {
	uint64_t start, end, offset;
	struct binary *binary;
};

/*
 * Finds the code at @address, or leaves range->binary NULL. The callee keeps the binary in use at
 * least until the unwinding returns.
 */
typedef struct error *code_finder(void *context, uint64_t address, struct code_range *range);

struct unwound {
	/*
	 * Innermost first. The first is exact, and the others are return addresses; a frame that a
	 * signal interrupted is given as its address plus one, so that all are looked up alike.
	 */
	uint64_t addresses[MAX_UNWOUND_FRAMES];
	size_t count;
	bool complete; /* it ended at the thread's outermost frame, and was not cut short */
};

struct unwinder;

/* @architecture is as uname has it. Fails with ENOTSUP for one that the kind cannot unwind. */
MUST_CHECK struct error *unwinder_new(enum unwinder_kind kind, const char *architecture,
				      struct unwinder **unwinder);
void unwinder_free(struct unwinder *unwinder);

/* Gives no frames for a sample without user registers. Every address given lies in code. */
MUST_CHECK struct error *unwind_sample(struct unwinder *unwinder, const struct record *record,
				       code_finder *find, void *context, struct unwound *unwound);
