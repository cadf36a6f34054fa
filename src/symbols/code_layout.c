#include "symbols/code_layout.h"

#define MAX_SEGMENTS 4096

struct error *code_layout_read(struct code_layout *layout, Elf *elf)
{
	GElf_Ehdr header;
	GElf_Phdr segment;

	if (!gelf_getehdr(elf, &header))
		return NULL;
	layout->machine = header.e_machine;
	layout->entry = header.e_entry;
	layout->low = UINT64_MAX;
	for (int index = 0; index < MAX_SEGMENTS && gelf_getphdr(elf, index, &segment); index++) {
		struct code_segment code = { segment.p_vaddr, segment.p_offset, segment.p_memsz };
		uint64_t end = saturating_add(code.address, code.size);

		if (segment.p_type != PT_LOAD)
			continue;
		layout->low = MIN(layout->low, code.address);
		layout->high = MAX(layout->high, end);
		if (segment.p_flags & PF_X)
			TRY(vector_push(&layout->segments, code));
	}
	return NULL;
}

void code_layout_deinit(struct code_layout *layout)
{
	vector_free(&layout->segments);
	*layout = (struct code_layout){};
}

bool code_layout_anchor(struct code_layout *layout, Elf *elf, const char *path)
{
	const char *bracket = strrchr(path, ']');
	const char *name = bracket && bracket[1] ? bracket + 1 : "_text";
	struct elf_symtab symbols =
		elf_reader_symtab(elf, elf_reader_section_of_type(elf, SHT_SYMTAB));
	const char *found;
	GElf_Sym symbol;

	for (size_t index = 0; !layout->origin && elf_symtab_get(&symbols, index, &symbol, &found);
	     index++)
		if (!strcmp(found, name))
			layout->origin = symbol.st_value;
	return layout->origin;
}

bool code_layout_address(const struct code_layout *layout, uint64_t offset, uint64_t *address)
{
	if (layout->origin) {
		*address = layout->origin + offset;
		return code_layout_segment(layout, *address);
	}
	vector_for_each(segment, &layout->segments) {
		if (offset - segment->file_offset < segment->size) {
			*address = offset - segment->file_offset + segment->address;
			return true;
		}
	}
	return false;
}

const struct code_segment *code_layout_segment(const struct code_layout *layout, uint64_t address)
{
	vector_for_each(segment, &layout->segments)
		if (address - segment->address < segment->size)
			return segment;
	return NULL;
}
