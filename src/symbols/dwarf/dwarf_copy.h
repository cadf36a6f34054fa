/* Chosen DWARF sections of a file, copied into memory, so that the file can be closed. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/elf/unpack.h"

/* All zeroes is no copy. */
struct dwarf_copy {
	Elf *elf;
	Dwarf *dwarf;
	unpacked_sections unpacked;
	size_t bytes;
};

/*
 * @sections is a NULL-terminated list of what follows ".debug_"; the file must have the first.
 * libdw sees no others, and so never opens a dwz file by a path that has not been checked.
 * There is no copy if they cannot be read, or would take more than @limit bytes when unpacked. The
 * only error is a lack of memory.
 */
MUST_CHECK struct error *dwarf_copy_read(struct dwarf_copy *copy, int fd,
					 const char *const *sections, uint64_t limit);
void dwarf_copy_deinit(struct dwarf_copy *copy);
