/* The symbols of an ELF file and its debug file, as a table. */
#pragma once

#include "symbols/elf/elf_reader.h"
#include "symbols/symbol_table.h"

/* From the poorest to the richest. */
enum symbol_origin {
	ORIGIN_DYNSYM,
	ORIGIN_MINI_DEBUG_INFO,
	ORIGIN_GO_TABLE,
	ORIGIN_SYMTAB,
	ORIGIN_DEBUG_FILE,
	ORIGIN_KALLSYMS,
};

struct elf_sources {
	Elf *binary, *debug;   /* either may be NULL */
	const char *reference; /* for a kernel: offsets count from this symbol */
};

/* The table stays empty if the files do not tell which offset has which address. */
MUST_CHECK struct error *elf_symbols_read(const struct elf_sources *sources,
					  struct symbol_table *table, enum symbol_origin *origin);
