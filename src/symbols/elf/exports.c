#include "symbols/elf/exports.h"

#include "base/file.h"

#define MAX_SEGMENTS 4096

void elf_find_symbols(const struct elf_symtab *symtab, const char *const *names, GElf_Sym *found)
{
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 0; elf_symtab_get(symtab, i, &symbol, &name); i++)
		for (size_t j = 0; symbol.st_shndx && names[j]; j++)
			if (*name == *names[j] && !strcmp(name, names[j]))
				found[j] = symbol;
}

struct elf_symtab elf_exports(Elf *elf)
{
	return elf_reader_symtab(elf, elf_reader_section_of_type(elf, SHT_DYNSYM));
}

uint64_t elf_distance_to_offset(Elf *elf, uint64_t address)
{
	GElf_Phdr segment;

	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz)
			return segment.p_offset - segment.p_vaddr;
	return 0;
}

bool elf_read_initial(int fd, Elf *elf, uint64_t address, void *bytes, size_t size)
{
	return address &&
	       read_exactly(fd, bytes, size, address + elf_distance_to_offset(elf, address));
}

uint16_t elf_machine(Elf *elf)
{
	GElf_Ehdr header;

	return gelf_getehdr(elf, &header) && gelf_getclass(elf) == ELFCLASS64 ? header.e_machine
									      : EM_NONE;
}
