/* The two ways from a frame to its caller. Neither guesses where there are no rules. */
#pragma once

#include "unwind/tables.h"

/* @offset is that of the frame's instruction: for a return address, one byte back. */
typedef struct error *stepper(struct unwind_tables *tables, uint64_t offset, struct frame *frame,
			      enum step *step);

/* libdw finds the rule of an address once; following it is then a few loads. */
MUST_CHECK stepper step_by_rules;
/* Leaves what .eh_frame does not cover to step_by_rules(). */
MUST_CHECK stepper step_by_libunwind;

bool libunwind_handles(const struct architecture *architecture);
void remote_space_free(struct remote_space *remote);
