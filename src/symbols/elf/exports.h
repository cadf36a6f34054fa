/* Finds the symbols by which a runtime is known, and what they hold in the file. */
#pragma once

#include "symbols/elf/elf_reader.h"

/* It is in offsets of the file. */
struct code_span {
	uint64_t start, end;
};

static inline bool code_span_has(struct code_span span, uint64_t offset)
{
	return offset - span.start < span.end - span.start;
}

/* Sets each of @found whose name the table defines, and leaves the others. @names ends with NULL.
 */
void elf_find_symbols(const struct elf_symtab *symtab, const char *const *names, GElf_Sym *found);
/* Gives the dynamic symbols. */
struct elf_symtab elf_exports(Elf *elf);
/* Gives what is to be added to an address in that segment to get its offset. */
uint64_t elf_distance_to_offset(Elf *elf, uint64_t address);
/* Reads what the file has at a link-time address. */
bool elf_read_initial(int fd, Elf *elf, uint64_t address, void *bytes, size_t size);
/* Gives EM_NONE for a file that is not of 64 bits. */
uint16_t elf_machine(Elf *elf);
