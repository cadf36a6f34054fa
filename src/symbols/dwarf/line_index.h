/*
 * From a link-time address to its compilation unit, and to the inlined calls around it. The index
 * is built from the units themselves, since clang writes no .debug_aranges.
 */
#pragma once

#include "symbols/dwarf/dwarf_copy.h"
#include "symbols/elf/code_layout.h"
#include "symbols/request.h"

#define NO_ITEM UINT32_MAX

struct code_span {
	uint64_t start, end;
	uint32_t item;
	uint32_t around; /* the nearest earlier span that this one starts in, or NO_ITEM */
};

typedef VECTOR(struct code_span) span_vector;

struct inlined_call {
	Dwarf_Die die;
	uint32_t caller; /* NO_ITEM if it is in the function itself */
};

struct line_unit {
	Dwarf_Die die;
	bool calls_read;
	VECTOR(struct inlined_call) calls;
	span_vector call_spans;
};

/* All zeroes is an index of nothing. It may move between threads, but only one may use it. */
struct line_index {
	struct code_layout layout;
	struct dwarf_copy main, shared; /* the latter is what dwz moved out */
	VECTOR(struct line_unit) units;
	span_vector unit_spans;
	size_t bytes;
};

/* Slow. Leaves the index without units if there is no debug information. */
MUST_CHECK struct error *line_index_load(struct line_index *index,
					 const struct binary_request *request);
void line_index_deinit(struct line_index *index);

/* Gives the unit or NULL, and the innermost of its calls or NO_ITEM. */
MUST_CHECK struct error *line_index_find(struct line_index *index, uint64_t address,
					 struct line_unit **unit, uint32_t *call);
