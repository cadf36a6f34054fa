#include "symbols/elf/elf_reader.h"

#include <errno.h>
#include <limits.h>

Elf *elf_reader_open(int fd)
{
	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);

	if (elf_kind(elf) != ELF_K_ELF)
		elf_reader_close(&elf);
	return elf;
}

void elf_reader_close(Elf **elf)
{
	elf_end(TAKE(*elf));
}

bool elf_reader_names_fit(Elf *elf)
{
	GElf_Shdr header;
	size_t names;

	return elf_getshdrstrndx(elf, &names) || !gelf_getshdr(elf_getscn(elf, names), &header) ||
	       (header.sh_size <= MAX_SECTION_SIZE && !(header.sh_flags & SHF_COMPRESSED));
}

const char *elf_reader_name(Elf *elf, const GElf_Shdr *header)
{
	size_t names;

	if (!elf_reader_names_fit(elf) || elf_getshdrstrndx(elf, &names))
		return "";
	return elf_strptr(elf, names, header->sh_name) ?: "";
}

Elf_Scn *elf_reader_section(Elf *elf, const char *name)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    !strcmp(elf_reader_name(elf, &header), name))
			return section;
	return NULL;
}

Elf_Scn *elf_reader_section_of_type(Elf *elf, uint32_t type)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			return section;
	return NULL;
}

Elf_Data *elf_reader_data(Elf_Scn *section)
{
	GElf_Shdr header;

	if (!gelf_getshdr(section, &header) || header.sh_size > MAX_SECTION_SIZE)
		return NULL;

	Elf_Data *data = elf_getdata(section, NULL);

	return data && data->d_buf ? data : NULL;
}

struct error *elf_reader_load(Elf_Scn *section)
{
	/* The codes of elf_errno() are private to libelf. */
	errno = 0;
	return !elf_reader_data(section) && errno == ENOMEM ? error_no_memory() : NULL;
}

struct cursor elf_reader_bytes(Elf *elf, Elf_Scn *section)
{
	const Elf_Data *data = elf_reader_data(section);
	const char *identity = elf_getident(elf, NULL);

	if (!data || !identity)
		return (struct cursor){};

	bool is_little_endian = identity[EI_DATA] == ELFDATA2LSB;

	return cursor_over(data->d_buf, data->d_size,
			   is_little_endian != (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__));
}

struct elf_symtab elf_symtab_of(Elf_Data *entries, struct cursor strings)
{
	/* With a terminator at the end, a name at any offset has one. */
	while (strings.left && strings.at[strings.left - 1])
		strings.left--;
	return (struct elf_symtab){ entries, strings };
}

struct elf_symtab elf_reader_symtab(Elf *elf, Elf_Scn *section)
{
	GElf_Shdr header;

	if (!gelf_getshdr(section, &header))
		return (struct elf_symtab){};
	return elf_symtab_of(elf_reader_data(section),
			     elf_reader_bytes(elf, elf_getscn(elf, header.sh_link)));
}

bool elf_symtab_get(const struct elf_symtab *symtab, size_t index, GElf_Sym *symbol,
		    const char **name)
{
	struct cursor strings = symtab->strings;

	if (index > INT_MAX || !gelf_getsym(symtab->entries, (int)index, symbol))
		return false;
	cursor_take(&strings, symbol->st_name);
	*name = cursor_take(&strings, 1) ?: "";
	return true;
}

uint64_t elf_reader_symbol_address(Elf *elf, const char *name)
{
	struct elf_symtab symtab =
		elf_reader_symtab(elf, elf_reader_section_of_type(elf, SHT_SYMTAB));
	const char *found;
	GElf_Sym symbol;

	for (size_t index = 0; elf_symtab_get(&symtab, index, &symbol, &found); index++)
		if (symbol.st_value && !strcmp(found, name))
			return symbol.st_value;
	return 0;
}
