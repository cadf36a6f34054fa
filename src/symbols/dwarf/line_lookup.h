/* From an offset to its source places. This parses DWARF, which can take seconds. Any thread. */
#pragma once

#include "symbols/dwarf/line_index.h"
#include "symbols/dwarf/lines.h"

/* The texts belong to the index, and one of them has one address. */
struct found_place {
	const char *directory, *file; /* the file is NULL when not known */
	const char *inlined;	      /* NULL in the outermost place */
	const char *linkage_name;     /* of the same function, or NULL */
	uint32_t line;
};

typedef VECTOR(struct found_place) found_places;

/* Appends at most MAX_INLINE_DEPTH places, innermost first; none without debug information. */
MUST_CHECK struct error *line_lookup(struct line_index *index, uint64_t offset,
				     found_places *places);
