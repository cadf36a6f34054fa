/*
 * From a link-time address to its compilation unit, and to the inlined calls around it. The index
 * is built from the units themselves, since clang writes no .debug_aranges.
 */
#pragma once

#include "symbols/dwarf/split_file.h"
#include "symbols/elf/code_layout.h"
#include "symbols/go/pclntab.h"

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
	/* In a split unit, what the calls have no die for. */
	VECTOR(struct call_source) split_calls;
	span_vector call_spans;
};

/* All zeroes is an index of nothing. It may move between threads, but only one may use it. */
struct line_index {
	struct code_layout layout;
	struct dwarf_copy main, shared; /* the latter is what dwz moved out */
	struct binary_request *request; /* a copy, if there are split units to look for */
	struct split_file package;
	text_vector split_names;
	Elf *go_file; /* without DWARF, a Go program still has lines */
	struct pclntab go;
	VECTOR(struct line_unit) units;
	span_vector unit_spans;
	size_t bytes;
};

static inline bool line_index_is_empty(const struct line_index *index)
{
	return !index->units.count && !index->go_file;
}

/* Slow. Leaves the index empty if there is no debug information. */
MUST_CHECK struct error *line_index_load(struct line_index *index,
					 const struct binary_request *request);
void line_index_deinit(struct line_index *index);

/* Gives the unit or NULL, and the innermost of its calls or NO_ITEM. */
MUST_CHECK struct error *line_index_find(struct line_index *index, uint64_t address,
					 struct line_unit **unit, uint32_t *call);
