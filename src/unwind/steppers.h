/* The two ways from a frame to its caller. Neither guesses where there are no rules. */
#pragma once

#include "unwind/tables.h"
#include "unwind/unwind.h"

/* @offset is that of the frame's instruction: for a return address, one byte back. */
typedef struct error *stepper(struct unwind_tables *tables, uint64_t offset,
			      struct unwind_frame *frame, enum step_result *step);

/* libdw finds the rule of an address once; following it is then a few loads. */
MUST_CHECK stepper step_by_rules;
/* Leaves what .eh_frame does not cover to step_by_rules(). */
MUST_CHECK stepper step_by_libunwind;

/* @is_kept adds it to tables->packed, which must not have it yet. */
MUST_CHECK struct error *find_packed_rule(struct unwind_tables *tables, uint64_t offset,
					  bool is_kept, struct packed_rule *packed);

/* Where the rules say that a frame's return address is. */
enum return_place {
	RETURN_UNKNOWN,
	RETURN_NOWHERE, /* it is the outermost frame */
	RETURN_IN_LINK_REGISTER,
	RETURN_IN_FRAME_RECORD, /* beside the caller's frame pointer, where its own points */
	RETURN_ELSEWHERE,
};

/* Registers that @frame lacks, or all if it is NULL, are taken to be as usual. */
MUST_CHECK struct error *find_return_place(struct unwind_tables *tables, uint64_t offset,
					   const struct unwind_frame *frame,
					   enum return_place *place);
/* Leaves @leaf as it is if the registers would be needed to tell. */
MUST_CHECK struct error *find_leaf_rule(struct unwind_tables *tables, uint64_t offset,
					struct leaf_rule *leaf);
/* How many registers the rules say that the function has saved by then. */
MUST_CHECK struct error *count_saved_registers(struct unwind_tables *tables, uint64_t offset,
					       uint32_t *count);

bool libunwind_handles(const struct architecture *architecture);
void remote_space_free(struct remote_space *remote);
