/*
 * The size of an x86-64 frame that keeps a frame pointer. The unwind rules leave it out, since they
 * go by that pointer, but /proc tells only the stack pointer of a blocked thread.
 */
#pragma once

#include "unwind/tables.h"

struct prologue {
	uint64_t address; /* at link time, where the pointer is set; 0 if not known */
	uint64_t size;	  /* from the stack pointer up to the frame record, before alignment */
};

/* For the instruction at @offset. A frame whose size varies has none. The file is read once. */
MUST_CHECK struct error *prologue_of(struct unwind_tables *tables, uint64_t offset,
				     struct prologue *prologue);
