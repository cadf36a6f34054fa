/*
 * Finds the instructions that a call can run before it returns, callees aside. Control flow is
 * followed. The rest of a function, where switches and exceptions lead, is taken only if all of
 * the function decodes as code.
 */
#pragma once

#include "probe/image.h"

/* A walk enters this many functions and cold parts, the first included. */
#define MAX_WALKED_PARTS 24
#define MAX_WALKED_INSTRUCTIONS 250000
/* Where no symbol says where the code ends, it is followed less far. */
#define MAX_UNCOVERED_INSTRUCTIONS 4096

struct walked {
	struct operation operation;
	int32_t depth; /* of the stack, in bytes since the entry, or UNKNOWN_DEPTH */
	bool was_revised;
};

/* All zeroes is empty. */
struct walk {
	VECTOR(struct walked) instructions;
	struct map positions; /* by offset, counted from 1 */
	struct map targets;   /* The keys are the offsets that are jumped to. */
	bool has_unknown_exit;
	bool has_overlap;	 /* A jump leads into the middle of an instruction. */
	bool pops_callers_frame; /* so the start is not that of a function */
};

MUST_CHECK struct error *walk_function(struct walk *walk, struct probe_image *image,
				       uint64_t start);
void walk_deinit(struct walk *walk);
