/* The stubs through which a binary calls other binaries. They have no symbols of their own. */
#pragma once

#include "symbols/elf/elf_reader.h"
#include "symbols/symbol_table.h"

#define PLT_SECTION_COUNT 4

extern const char *const plt_sections[PLT_SECTION_COUNT];

/* Adds name@plt for each stub of an x86-64 or aarch64 file. @table gives the segments. */
MUST_CHECK struct error *plt_add_symbols(Elf *elf, const struct symbol_table *table,
					 struct symbol_builder *builder);
