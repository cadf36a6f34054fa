/* The code objects that samples have met, by the ids that runtime/python/walk.h gives them. */
#pragma once

#include "history/stacks.h"
#include "runtime/python/abi.h"

/* All zeroes is empty, and needs its machine before anything is defined. */
struct python_codes {
	struct machine *machine;
	struct map current, retired;
	size_t bytes; /* of the current ones */
	uint64_t swept_at;
};

void python_codes_deinit(struct python_codes *codes);

/* A definition_sink. */
MUST_CHECK struct error *python_codes_define(void *codes,
					     const struct python_definition *definition);
bool python_codes_have(void *codes, uint64_t id);

enum code_verdict { CODE_UNKNOWN, CODE_SHOWN, CODE_INTERNAL };

/* For CODE_SHOWN, sets @key, whose function lasts until the next sweep. */
enum code_verdict python_codes_find(struct python_codes *codes, const struct python_frame *frame,
				    struct frame_key *key);
/*
 * Keeps the memory bounded while programs make code without end. Call it after each poll. If it
 * returns true, it is about to forget all code, and what still runs must be defined again.
 */
bool python_codes_sweep(struct python_codes *codes, uint64_t now);
