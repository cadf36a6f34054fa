#include "symbols/dwarf_copy.h"

#include <gelf.h>

#include "base/text.h"
#include "symbols/elf_reader.h"

/* The position of section @name in @wanted, or -1. */
static int position_in(const char *const *wanted, const char *name)
{
	if (!starts_with(name, ".debug_") && !starts_with(name, ".zdebug_"))
		return -1;
	for (int index = 0; wanted[index]; index++)
		if (!strcmp(strchr(name, '_') + 1, wanted[index]))
			return index;
	return -1;
}

static uint64_t unpacked_size(Elf_Scn *section, const GElf_Shdr *header)
{
	GElf_Chdr packing;

	return header->sh_flags & SHF_COMPRESSED && gelf_getchdr(section, &packing)
		       ? packing.ch_size
		       : header->sh_size;
}

/* libdw reads and unpacks every section that it knows, unless the section has no bytes. */
static bool hide_unwanted(Elf *elf, const char *const *wanted, uint64_t *bytes)
{
	bool has_first = false;
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header))
			return false;
		if (header.sh_type == SHT_NOBITS || elf_ndxscn(section) == names)
			continue;

		int position = position_in(wanted, elf_strptr(elf, names, header.sh_name) ?: "");

		has_first |= position == 0;
		if (position >= 0) {
			*bytes = saturating_add(*bytes, unpacked_size(section, &header));
			continue;
		}
		header.sh_type = SHT_NOBITS;
		if (!gelf_update_shdr(section, &header))
			return false;
	}
	return has_first;
}

bool dwarf_copy_read(struct dwarf_copy *copy, int fd, const char *const *sections)
{
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	uint64_t bytes = 0;

	if (!elf || !hide_unwanted(elf, sections, &bytes) || bytes > MAX_DWARF_BYTES)
		return false;
	copy->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	if (!copy->dwarf)
		return false;
	elf_cntl(elf, ELF_C_FDDONE);
	copy->elf = TAKE(elf);
	copy->bytes = bytes;
	return true;
}

void dwarf_copy_deinit(struct dwarf_copy *copy)
{
	dwarf_end(copy->dwarf);
	elf_end(copy->elf);
	*copy = (struct dwarf_copy){};
}
