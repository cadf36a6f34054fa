/* From a copy of a thread's registers and stack to its call chain. */
#pragma once

#include "record/record.h"
#include "symbols/binary.h"
#include "unwind/cut.h"
#include "unwind/frame.h"

#define MAX_UNWOUND_FRAMES 1024
/* Most of a stack's frames are within so many bytes of its top. */
#define USUAL_UNWOUND_BYTES 512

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

struct unwound;

/*
 * Is asked about the last frame of @unwound if no rule leads out of it. It may add that frame's
 * callers, and sets @step for the last of those. It leaves STEP_NO_RULE if the code is not its own.
 */
typedef struct error *runtime_stepper(void *context, struct unwind_frame *frame,
				      struct unwound *unwound, enum step_result *step);

struct unwind_request {
	const struct record *record;
	uint64_t pc, first_caller; /* the start of the kernel's chain, for unwind_leaf() */
	code_finder *find;
	runtime_stepper *step_runtime; /* It may be NULL. */
	void *context;
	bool has_chain;	      /* the kernel has followed the frame pointers too */
	bool stops_at_record; /* go only as far as is needed to join that chain */
	bool is_trial; /* The copy is a part of a larger one, which is unwound if this ends too
			  early. */
};

enum unwound_end {
	UNWOUND_TO_ROOT,
	UNWOUND_TO_RECORD, /* the kernel's chain goes on with the last frame's caller */
	UNWOUND_TO_END_OF_COPY,
	UNWOUND_TO_UNKNOWN_CODE,
	UNWOUND_TO_LIMIT,
};

struct unwound {
	/*
	 * Innermost first. The first is exact, and the others are return addresses; a frame that a
	 * signal interrupted is given as its address plus one, so that all are looked up alike.
	 */
	uint64_t addresses[MAX_UNWOUND_FRAMES];
	uint32_t depths[MAX_UNWOUND_FRAMES]; /* of each one's stack pointer, above the first */
	size_t count;
	enum unwound_end end;
	enum stack_cut cut; /* A runtime's stepper may give this, as a better reason for the end. */
	bool may_skip_callers; /* a JIT's frame pointer looked like that of a frame further out */
	bool is_record_unchecked; /* that of code without rules, beyond the copy */
	size_t callers_passed;	  /* of the kernel's chain, for UNWOUND_TO_RECORD */
	uint64_t stack_start;
	/* How far up the word lies that the copy lacks. It is huge if it lies below, and may be 0.
	 */
	uint64_t missed_depth;
};

/* Whether code keeps frame pointers. */
enum framing { FRAMING_UNKNOWN, FRAMING_KEPT, FRAMING_OMITTED };

/* It holds from @below bytes before the address that was asked about until @above bytes after. */
struct framing_around {
	enum framing framing;
	uint64_t below, above;
	bool lacks_rules;
};

enum root_kind {
	NO_ROOT,
	ROOT_UNKNOWN, /* the file is not at hand, or has no rules there */
	ROOT_AFTER_CALL,
	ROOT_PLANTED, /* whoever made the stack put the address there, and no call precedes it */
};

/* The first step that unwind_sample() takes with stops_at_record, where registers do not matter. */
struct leaf_rule {
	enum leaf_kind {
		LEAF_NEEDS_UNWINDING, /* only unwind_sample() can tell; this is never wrong */
		LEAF_HAS_RECORD,      /* the frame pointer points to the function's own record */
		/* With these two, the frame pointer is still the caller's. */
		LEAF_RETURNS_BY_STACK,
		LEAF_RETURNS_BY_LINK_REGISTER,
	} kind;
	uint32_t return_offset; /* for LEAF_RETURNS_BY_STACK, in bytes above the stack pointer */
};

struct unwinder;

/* @architecture is as uname has it. Fails with ENOTSUP for one that the kind cannot unwind. */
MUST_CHECK struct error *unwinder_new(enum unwinder_kind kind, const char *architecture,
				      struct unwinder **unwinder);
void unwinder_free(struct unwinder *unwinder);

/* Gives no frames for a sample without user registers. Every address given lies in code. */
MUST_CHECK struct error *unwind_sample(struct unwinder *unwinder,
				       const struct unwind_request *request,
				       struct unwound *unwound);
/*
 * For a sample without a stack copy: gives its leaf, and the caller if the link register has that.
 * It ends at a record unless the leaf is known to have none.
 */
MUST_CHECK struct error *unwind_leaf(struct unwinder *unwinder,
				     const struct unwind_request *request, struct unwound *unwound);

/*
 * How to leave a 64-bit thread's innermost function, which was stopped at @offset. The binary must
 * have a user. Whether the caller keeps a frame pointer is for unwind_framing_at() to say.
 */
MUST_CHECK struct error *unwind_leaf_rule_at(struct unwinder *unwinder, struct binary *binary,
					     uint64_t offset, struct leaf_rule *rule);

/*
 * Fetches the known rules of the sample's leaf, which must be in @code, and of its callers there.
 * Each rule is needed to find the next, so their cache misses would add up.
 */
void unwind_prefetch(const struct sample_record *sample, struct code_range code);

/* These are about a frame in the middle of a call. The binary must have a user. */
MUST_CHECK struct error *unwind_framing_at(struct unwinder *unwinder, struct binary *binary,
					   uint64_t offset, struct framing_around *around);
/* Whether it can be the caller of code that has no rules. */
MUST_CHECK struct error *unwind_calls_bare_code_at(struct unwinder *unwinder, struct binary *binary,
						   uint64_t offset, bool *is_possible);
/* Whether a whole stack can end with it. @offset is one byte before the return address. */
MUST_CHECK struct error *unwind_root_at(struct unwinder *unwinder, struct binary *binary,
					uint64_t offset, enum root_kind *kind);
/* Whether its caller cannot be found with a copy of the stack, or is not worth one. */
MUST_CHECK struct error *unwind_dead_end_at(struct unwinder *unwinder, struct binary *binary,
					    uint64_t offset, bool *is_found);
/* Whether it calls main(), so that only the start of the process lies beyond it. */
MUST_CHECK struct error *unwind_calls_main_at(struct unwinder *unwinder, struct binary *binary,
					      uint64_t offset, bool *calls_main);
/* Whether it is the C library's call of a thread's function, or of main(). Those never return. */
MUST_CHECK struct error *unwind_starts_threads_at(struct unwinder *unwinder, struct binary *binary,
						  uint64_t offset, bool *starts_threads);
/* `python -X perf` calls each function through a little code of its own. @callee may be NULL. */
bool is_python_trampoline(const struct binary *binary, const struct binary *callee);
/* Whether the frame pointer surely points to the own record of a function that is at @offset. */
MUST_CHECK struct error *unwind_has_record_at(struct unwinder *unwinder, struct binary *binary,
					      uint64_t offset, bool *has_record);
