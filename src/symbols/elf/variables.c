#include "symbols/elf/variables.h"

#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/elf/code_layout.h"

/* @shift makes a link-time address of an offset. */
static void search_table(Elf *elf, uint32_t type, uint64_t shift, struct variable_search *search)
{
	struct elf_symtab symtab = elf_reader_symtab(elf, elf_reader_section_of_type(elf, type));
	struct variable *found = &search->found;
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 0; !*found->name && elf_symtab_get(&symtab, i, &symbol, &name); i++) {
		if (GELF_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_shndx == SHN_UNDEF ||
		    search->offset + shift - symbol.st_value >= symbol.st_size)
			continue;

		AUTO_FREE char *plain = demangle_briefly(name);

		found->start = symbol.st_value - shift;
		found->end = found->start + symbol.st_size;
		text_copy(found->name, sizeof(found->name), plain ? plain : name);
	}
}

void find_variable(int fd, void *data)
{
	AUTO_ELF Elf *elf = fd < 0 ? NULL : elf_reader_open(fd);
	AUTO(code_layout_deinit) struct code_layout layout = {};
	struct variable_search *search = data;

	search->found = (struct variable){ .start = search->offset, .end = search->offset + 1 };
	if (!elf || failed(code_layout_read(&layout, elf)) || !layout.segments.count)
		return;

	uint64_t shift = layout.segments.items->address - layout.segments.items->file_offset;

	search->end_of_data = layout.high - shift;
	search->is_go = elf_reader_section(elf, ".go.buildinfo");
	if (search->offset >= search->end_of_data)
		return;
	search_table(elf, SHT_SYMTAB, shift, search);
	search_table(elf, SHT_DYNSYM, shift, search);
}
