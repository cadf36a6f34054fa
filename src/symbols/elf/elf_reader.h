/* libelf for files that are not trusted, and that may be truncated while they are read. */
#pragma once

#include <gelf.h>

#include "base/cursor.h"
#include "base/error.h"

#define MAX_SECTION_SIZE GIB

/* Reads and never maps, since a mapping of a truncated file raises SIGBUS. NULL if not ELF. */
Elf *elf_reader_open(int fd);
void elf_reader_close(Elf **elf);
#define AUTO_ELF AUTO(elf_reader_close)

/* False if the table of section names is too large, or packed: libelf would unpack any amount. */
bool elf_reader_names_fit(Elf *elf);
/* "" for a section whose name cannot be read. */
const char *elf_reader_name(Elf *elf, const GElf_Shdr *header);
/* The first such section that has contents, or NULL. */
Elf_Scn *elf_reader_section(Elf *elf, const char *name);
Elf_Scn *elf_reader_section_of_type(Elf *elf, uint32_t type);
/* These accept NULL. A section that is too large has no data. */
Elf_Data *elf_reader_data(Elf_Scn *section);
struct cursor elf_reader_bytes(Elf *elf, Elf_Scn *section);
/*
 * The two above also give nothing when memory runs out. This reads @section for them, and fails
 * only in that case.
 */
MUST_CHECK struct error *elf_reader_load(Elf_Scn *section);

/* A symbol table and its strings. */
struct elf_symtab {
	Elf_Data *entries;
	struct cursor strings;
};

struct elf_symtab elf_symtab_of(Elf_Data *entries, struct cursor strings);
struct elf_symtab elf_reader_symtab(Elf *elf, Elf_Scn *section);
/* False past the last symbol. */
bool elf_symtab_get(const struct elf_symtab *symtab, size_t index, GElf_Sym *symbol,
		    const char **name);
/* By .symtab, or 0. */
uint64_t elf_reader_symbol_address(Elf *elf, const char *name);
