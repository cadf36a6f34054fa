#include "symbols/dwarf/dwarf_copy.h"

#include <errno.h>
#include <gelf.h>

#include "base/text.h"
#include "symbols/elf/elf_reader.h"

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

/* Reads the section if it is packed. */
static uint64_t unpacked_size(Elf_Scn *section, const GElf_Shdr *header, const char *name)
{
	GElf_Chdr packing;

	if (header->sh_flags & SHF_COMPRESSED)
		return gelf_getchdr(section, &packing) ? packing.ch_size : 0;

	const Elf_Data *data = starts_with(name, ".zdebug_") ? elf_rawdata(section, NULL) : NULL;

	if (!data || !data->d_buf)
		return 0;

	/* The older form begins with "ZLIB" and a big-endian size. */
	struct cursor bytes = cursor_over(data->d_buf, data->d_size, BYTE_ORDER == LITTLE_ENDIAN);

	cursor_take(&bytes, strlen("ZLIB"));
	return cursor_u64(&bytes);
}

/* libdw reads and unpacks every section that it knows, unless the section has no bytes. */
static bool hide_unwanted(Elf *elf, const char *const *wanted, uint64_t *room,
			  unpacked_sections *unpacked)
{
	bool has_first = false;
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header))
			return false;

		const char *name = elf_reader_name(elf, &header);
		int position = position_in(wanted, name);

		/* The table of names cannot be hidden, so libdw must not take it for its own. */
		if (elf_ndxscn(section) == names && strstr(name, "debug"))
			return false;
		if (header.sh_type == SHT_NOBITS || elf_ndxscn(section) == names)
			continue;
		has_first |= position == 0;
		if (position >= 0) {
			uint64_t size =
				header.sh_size > *room ? 0 : unpacked_size(section, &header, name);

			size = MAX(size, header.sh_size);
			if (size > *room || !section_unpack(elf, section, *room, unpacked))
				return false;
			*room -= size;
			continue;
		}
		header.sh_type = SHT_NOBITS;
		if (!gelf_update_shdr(section, &header))
			return false;
	}
	return has_first;
}

struct error *dwarf_copy_read(struct dwarf_copy *copy, int fd, const char *const *sections,
			      uint64_t limit)
{
	AUTO(unpacked_sections_free) unpacked_sections unpacked = {};
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	uint64_t room = limit;

	/* The codes of elf_errno() and dwarf_errno() are private to their libraries. */
	errno = 0;
	if (elf && hide_unwanted(elf, sections, &room, &unpacked))
		copy->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	if (!copy->dwarf)
		return errno == ENOMEM ? error_no_memory() : NULL;
	elf_cntl(elf, ELF_C_FDDONE);
	copy->elf = TAKE(elf);
	copy->unpacked = TAKE_OR(unpacked, (unpacked_sections){});
	copy->bytes = limit - room;
	return NULL;
}

void dwarf_copy_deinit(struct dwarf_copy *copy)
{
	dwarf_end(copy->dwarf);
	elf_end(copy->elf);
	unpacked_sections_free(&copy->unpacked);
	*copy = (struct dwarf_copy){};
}
