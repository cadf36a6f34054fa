/*
 * One run of a runtime's frames on a copy of the native stack, from where the unwinder met its code
 * to the native function that called it. A walk may run on a worker, so it refers to nothing of the
 * session's.
 */
#pragma once

#include "runtime/jit/cache.h"
#include "runtime/runtime.h"

/* These are DWARF's numbers. Only x86-64 is walked. */
enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, RIP };

#define WORD sizeof(uint64_t)

/* It has what machine_get_script() takes. */
struct source_function {
	const char *path, *name;
	uint32_t first_line, digest;
	uint64_t key;
};

/* Copies the texts into the cache, and works out the key. Returns false if there is no room. */
bool source_function_init(struct source_function *function, struct jit_cache *cache,
			  struct source_function from);

struct source_frame {
	const struct source_function *function;
	uint32_t line;
};

struct jit_frame {
	uint64_t pc, sp, fp;
};

struct jit_walk {
	struct unwind_frame start;

	/* STEP_NO_RULE says that the code is not the runtime's, and STEP_LOST has a @cut. */
	enum step_result result;
	enum stack_cut cut;
	struct jit_frame caller; /* This is for STEP_CALLER. */
	uint64_t missed; /* A word here was wanted for the next frame, but the copy ends before. */

	struct passed_frame {
		uint64_t pc, sp;
		uint32_t shown_end;
		enum frame_showing showing;
	} frames[MAX_UNWOUND_FRAMES];
	struct source_frame shown[MAX_RUNTIME_FRAMES];
	uint32_t count, shown_count;
};

/* Empties the result, and gives the first frame. Its @fp is 0 if that is not known. */
struct jit_frame jit_walk_begin(struct jit_walk *walk);

/* Gives 0 for a register that the sample lacks. */
static inline uint64_t sampled_register(const struct jit_walk *walk, unsigned number)
{
	return frame_knows(&walk->start, number) ? walk->start.registers[number] : 0;
}

/* Gives 0 for a word outside the copy. */
static inline uint64_t stack_word(struct jit_walk *walk, uint64_t address)
{
	uint64_t word = 0;

	if (!frame_read(&walk->start, address, &word) &&
	    address - walk->start.stack_start < walk->start.stack.left + RECORD_MAX_SIZE)
		walk->missed = address;
	return word;
}

/* Gives the caller of a frame whose frame pointer points to its record. */
static inline struct jit_frame caller_by_record(struct jit_walk *walk, struct jit_frame frame)
{
	return (struct jit_frame){ .pc = stack_word(walk, frame.fp + WORD),
				   .sp = frame.fp + 2 * WORD,
				   .fp = stack_word(walk, frame.fp) };
}

/* Gives the caller of code that has its return address at @slot, and has left rbp alone. */
static inline struct jit_frame caller_by_slot(struct jit_walk *walk, struct jit_frame frame,
					      uint64_t slot)
{
	return (struct jit_frame){ stack_word(walk, slot), slot + WORD, frame.fp };
}

/* The rest return whether the walk goes on. Each frame is added after what is shown for it. */
bool jit_walk_show(struct jit_walk *walk, const struct source_function *function, uint32_t line);
bool jit_walk_pass(struct jit_walk *walk, struct jit_frame frame, enum frame_showing showing);
/* Passes @frame, and puts @caller in its place. That must have a pc, and lie no further in. */
bool jit_walk_move(struct jit_walk *walk, struct jit_frame *frame, struct jit_frame caller,
		   enum frame_showing showing);
/* These end it. The last is for a frame that cannot be verified, or that lies beyond the copy. */
bool jit_walk_return(struct jit_walk *walk, struct jit_frame caller);
bool jit_walk_cut(struct jit_walk *walk, enum stack_cut cut);
bool jit_walk_give_up(struct jit_walk *walk, struct jit_frame frame);
