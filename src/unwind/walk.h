/* The unwinding of one sample, as the files of this folder share it. */
#pragma once

#include "unwind/call_site.h"
#include "unwind/steppers.h"
#include "unwind/unwind.h"

/* A stack keeps returning to a few binaries. */
#define RECENT_RANGES 4

struct known_range {
	struct code_range code;
	struct unwind_tables *tables; /* NULL for code that is in no ELF file at hand */
};

/* An instruction. Its range has no binary if the address is not in code. */
struct code_place {
	struct known_range range;
	uint64_t address;
};

struct walk {
	const struct architecture *architecture;
	const struct unwind_request *request;
	struct unwind_frame frame;
	struct code_place place; /* of the frame: for a return address, one byte back */
	const struct binary *callee;
	bool may_skip_callers, is_record_unchecked; /* as in struct unwound */
	bool has_guessed;			    /* some step so far had no rule to go by */
	bool has_skipped_registers;		    /* some step so far restored only sp and fp */
	bool needs_registers;			    /* the walk must begin again, and skip none */
	bool has_ended_in_runtime;
	uint64_t scratch; /* the sampled registers that a call need not preserve */
	struct known_range recent[RECENT_RANGES];
	size_t ranges_found;
};

struct unwinder {
	const struct architecture *architecture;
	stepper *step;
	struct walk walk; /* kept here, so that a sample need not clear all of it */
};

/* Where a word on the stack would return to. */
struct caller {
	struct code_place place;
	struct call_site site;
};

static inline uint64_t place_offset(const struct code_place *place)
{
	return place->address - place->range.code.start + place->range.code.offset;
}

/* walk.c. A return address may be signed in the bits above its width. */
MUST_CHECK struct error *walk_find_place(struct walk *walk, uint64_t pc, bool is_exact,
					 struct code_place *place);
/* Takes @word for a return address, and finds its code and the call before it. */
MUST_CHECK struct error *walk_examine(struct walk *walk, uint64_t word, struct caller *caller);

/*
 * packed_walk.c. Adds the callers of the frame, which must be the last of @unwound, for as long as
 * their rules are packed, and moves the walk to the last one. It sets needs_registers if that
 * frame's rule may use a register that was not restored on the way.
 */
MUST_CHECK struct error *walk_by_packed_rules(struct walk *walk, struct unwound *unwound);

/* guess.c */
/* Never gives STEP_NO_RULE. */
MUST_CHECK struct error *guess_step(struct walk *walk, enum step_result *step);
/* These two leave @step as it is if they cannot tell. This one follows the code to its return. */
MUST_CHECK struct error *guess_by_epilogue(struct walk *walk, enum step_result *step);
/* Assembly may keep its frame in a scratch register, across calls of routines that spare it. */
MUST_CHECK struct error *guess_with_scratch(struct walk *walk, stepper *step_by,
					    enum step_result *step);
/* /proc gives no frame pointer. This sets it if the frame's own record can be told on the stack. */
MUST_CHECK struct error *guess_frame_pointer(struct walk *walk);
/* Whether the link register holds the caller of a leaf that has no rules. */
MUST_CHECK struct error *guess_link_is_caller(struct walk *walk, bool *is_caller);

/* root.c */
bool is_root_without_rules(const struct unwind_tables *tables, uint64_t offset);
/* Whether a frame that no step leads out of is the outermost one. @sp is its stack pointer. */
MUST_CHECK struct error *guess_root(struct walk *walk, uint64_t sp, enum root_kind *kind);
/* The same for one whose return address is 0. */
MUST_CHECK struct error *guess_zero_is_root(struct walk *walk, uint64_t caller_sp, bool *is_root);
