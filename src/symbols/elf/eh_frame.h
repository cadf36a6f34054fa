/* The ranges of code that .eh_frame describes, which outline functions even in a stripped file. */
#pragma once

#include <elfutils/libdw.h>

#include "base/error.h"

/* All addresses are link-time ones. @size is never 0. */
typedef struct error *fde_visitor(void *context, uint64_t start, uint64_t size,
				  uint64_t fde_address);

/* Visits in the order of the file, and passes over what is malformed. Only @visit fails it. */
MUST_CHECK struct error *eh_frame_scan(Elf *elf, fde_visitor *visit, void *context);

/* The bytes of .eh_frame, which belong to @elf, or NULL. Section headers are not needed. */
Elf_Data *eh_frame_data(Elf *elf, uint64_t *address);
/* libdw's view of it, or NULL if there is none or libdw would read too much to make one. */
Dwarf_CFI *eh_frame_open(Elf *elf, uint64_t file_size);
