/*
 * Which code keeps frame pointers. The kernel's walk by them is true only through such code: it
 * skips the caller of any other function without a sign, or goes astray.
 */
#pragma once

#include "unwind/tables.h"
#include "unwind/unwind.h"

/* Goes through all of .eh_frame. framing_at() calls it if nobody has. */
MUST_CHECK struct error *framing_read(struct unwind_tables *tables);
/* For a function that is in the middle of a call. */
MUST_CHECK struct error *framing_at(struct unwind_tables *tables, uint64_t offset,
				    struct framing_around *around);

/* Reads how deep the stack is at each instruction, if @elf is a Go program. */
MUST_CHECK struct error *go_depths_read(struct unwind_tables *tables, Elf *elf);
/* The bytes that the function has put on the stack. False if the code is not Go's. */
bool go_depth_at(const struct unwind_tables *tables, uint64_t offset, uint32_t *depth);
enum go_border_kind go_border_at(const struct unwind_tables *tables, uint64_t offset);
