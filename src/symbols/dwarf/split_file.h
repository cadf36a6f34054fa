/* The .dwo and .dwp files that hold a binary's split units. */
#pragma once

#include "symbols/dwarf/dwarf_copy.h"
#include "symbols/dwarf/split_unit.h"
#include "symbols/request.h"

/* All zeroes is no file. It is read whole and closed. */
struct split_file {
	Elf *elf;
	unpacked_sections unpacked;
	struct split_sections sections;
	struct cursor index; /* of a package */
};

void split_file_deinit(struct split_file *file);
/* The package beside the binary, if there is one. */
void split_package_open(struct split_file *package, const struct binary_request *request);

/* Visits the inlined calls of @skeleton's unit, from @package or else from its own file. */
MUST_CHECK struct error *split_visit(const struct dwarf_copy *binary, Dwarf_Die *skeleton,
				     const struct split_file *package,
				     const struct binary_request *request,
				     const struct split_visitor *visitor);
bool is_skeleton(Dwarf_Die *unit);
