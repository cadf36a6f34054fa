/*
 * The inlined calls in a unit that -gsplit-dwarf has moved out of the binary. libdw cannot be used
 * for it: it opens files by paths that nobody has checked, and older versions know no packages.
 * DWARF 5 and the GNU extension of DWARF 4 are read. The bytes are untrusted.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

struct split_sections {
	struct cursor info, abbreviations, strings, string_offsets, range_lists;

	/* These come from the skeleton that stayed in the binary, each from the unit's own base. */
	struct cursor addresses, old_ranges;
	uint64_t id, base_address;
};

/* The texts point into the sections, and may be NULL. */
struct call_source {
	const char *name, *linkage_name;
	uint32_t file, line;
	uint32_t caller; /* counted from the unit's first call; UINT32_MAX in the function itself */
};

struct split_visitor {
	struct error *(*call)(void *context, const struct call_source *call);
	/* Some code of the last call. */
	struct error *(*range)(void *context, uint64_t start, uint64_t end);
	void *context;
};

/* Visits nothing unless the sections have the unit of that id. Stops at any damage. */
MUST_CHECK struct error *split_unit_visit(const struct split_sections *sections,
					  const struct split_visitor *visitor, bool *is_found);
/* Narrows the sections of a .dwp file to those of the unit, by its .debug_cu_index. */
bool split_package_select(struct cursor index, struct split_sections *sections);
