/*
 * Each stub is decoded to find the GOT slot that it jumps through, and the slot's relocation names
 * it. The order of the stubs cannot be relied on: it differs between linkers.
 */
#include "symbols/elf/plt.h"

/* musl lacks it. */
#ifndef R_AARCH64_IRELATIVE
#define R_AARCH64_IRELATIVE 1032
#endif

#define STUB_SIZE 16
/* Each costs a pass over all symbols. */
#define MAX_IFUNC_STUBS 256

struct slot {
	uint64_t address;
	const char *name;  /* NULL for an ifunc */
	uint64_t resolver; /* of an ifunc */
};

struct stubs {
	VECTOR(struct slot) slots;
	const struct symbol_table *table;
	struct symbol_builder *builder;
	size_t ifuncs;
};

static void stubs_deinit(struct stubs *stubs)
{
	vector_free(&stubs->slots);
}

static struct error *read_relocations(struct stubs *stubs, Elf *elf, Elf_Scn *section, size_t link)
{
	struct elf_symtab symtab = elf_reader_symtab(elf, elf_getscn(elf, link));
	Elf_Data *data = elf_reader_data(section);
	GElf_Rela relocation;
	GElf_Sym symbol;

	for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
		struct slot slot = { relocation.r_offset, NULL, relocation.r_addend };

		switch (GELF_R_TYPE(relocation.r_info)) {
		case R_X86_64_JUMP_SLOT:
		case R_X86_64_GLOB_DAT:
		case R_AARCH64_JUMP_SLOT:
			if (elf_symtab_get(&symtab, GELF_R_SYM(relocation.r_info), &symbol,
					   &slot.name))
				TRY(vector_push(&stubs->slots, slot));
			break;
		case R_X86_64_IRELATIVE:
		case R_AARCH64_IRELATIVE:
			TRY(vector_push(&stubs->slots, slot));
			break;
		}
	}
	return NULL;
}

static int compare_slots(const void *a, const void *b)
{
	return COMPARE(((const struct slot *)a)->address, ((const struct slot *)b)->address);
}

static const char *target_of(struct stubs *stubs, uint64_t slot_address)
{
	const struct slot *slots = stubs->slots.items;
	size_t at = PARTITION_POINT(i, stubs->slots.count, slots[i].address < slot_address);
	uint64_t offset;

	if (at == stubs->slots.count || slots[at].address != slot_address)
		return NULL;
	if (slots[at].name)
		return slots[at].name;
	if (++stubs->ifuncs > MAX_IFUNC_STUBS ||
	    !symbol_table_offset(stubs->table, slots[at].resolver, &offset))
		return NULL;
	return symbol_builder_name_at(stubs->builder, offset);
}

static struct error *add_stub(struct stubs *stubs, uint64_t address, uint64_t size, uint64_t slot)
{
	struct symbol_source source = { .size = size, .binding = STB_GLOBAL };
	const char *target = target_of(stubs, slot);
	AUTO_BUFFER struct buffer name = {};

	if (!target || !*target || !symbol_table_offset(stubs->table, address, &source.offset))
		return NULL;
	buffer_add(&name, target, strnlen(target, MAX_SYMBOL_NAME));
	buffer_puts(&name, "@plt");
	source.name = buffer_text(&name);
	TRY(buffer_check(&name));
	return symbol_builder_add(stubs->builder, source);
}

static struct error *scan_x86_64(struct stubs *stubs, struct cursor code, uint64_t address,
				 size_t stub_size)
{
	for (; code.left >= stub_size; address += stub_size) {
		struct cursor stub = cursor_split(&code, stub_size);

		cursor_skip(&stub, "\xf3\x0f\x1e\xfa"); /* endbr64 */
		if (cursor_skip(&stub, "\x41\xbb"))	/* mov $index, %r11d */
			cursor_u32(&stub);
		cursor_skip(&stub, "\xf2");	     /* bnd */
		if (!cursor_skip(&stub, "\xff\x25")) /* jmp *slot(%rip) */
			continue;

		int32_t distance = (int32_t)cursor_u32(&stub);

		TRY(add_stub(stubs, address, stub_size,
			     address + stub_size - stub.left + distance));
	}
	return NULL;
}

static struct error *scan_aarch64(struct stubs *stubs, struct cursor code, uint64_t address)
{
	const uint32_t bti_c = 0xd503245f, adrp_x16 = 0x90000010, ldr_x17_x16 = 0xf9400211;
	uint32_t previous = 0;

	for (; code.left >= STUB_SIZE; address += sizeof(previous)) {
		uint32_t adrp = cursor_u32(&code);
		struct cursor ahead = code;
		uint32_t ldr = cursor_u32(&ahead);
		uint64_t landing = TAKE_OR(previous, adrp) == bti_c ? sizeof(bti_c) : 0;

		if ((adrp & 0x9f00001f) != adrp_x16 || (ldr & 0xffc003ff) != ldr_x17_x16)
			continue;

		uint32_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
		int64_t distance = (int64_t)((int32_t)(pages << 11) >> 11) * 4096;
		uint64_t slot =
			(address & ~(uint64_t)0xfff) + distance + (uint64_t)(ldr >> 10 & 0xfff) * 8;

		TRY(add_stub(stubs, address - landing, STUB_SIZE + landing, slot));
	}
	return NULL;
}

const char *const plt_sections[PLT_SECTION_COUNT] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

struct error *plt_add_symbols(Elf *elf, const struct symbol_table *table,
			      struct symbol_builder *builder)
{
	static const char *const relocations[] = { ".rela.plt", ".rela.dyn" };
	AUTO(stubs_deinit) struct stubs stubs = { .table = table, .builder = builder };
	GElf_Ehdr file;
	GElf_Shdr header;

	if (!gelf_getehdr(elf, &file) ||
	    (file.e_machine != EM_X86_64 && file.e_machine != EM_AARCH64))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(relocations); i++) {
		Elf_Scn *section = elf_reader_section(elf, relocations[i]);

		if (gelf_getshdr(section, &header))
			TRY(read_relocations(&stubs, elf, section, header.sh_link));
	}
	vector_sort(&stubs.slots, compare_slots);
	for (size_t i = 0; i < PLT_SECTION_COUNT; i++) {
		Elf_Scn *section = elf_reader_section(elf, plt_sections[i]);
		struct cursor code = elf_reader_bytes(elf, section);

		if (!gelf_getshdr(section, &header))
			continue;

		/* Stubs that are never bound lazily take half the room. */
		bool is_short = (header.sh_entsize ?: header.sh_addralign) == STUB_SIZE / 2;

		TRY(file.e_machine == EM_AARCH64
			    ? scan_aarch64(&stubs, code, header.sh_addr)
			    : scan_x86_64(&stubs, code, header.sh_addr, STUB_SIZE >> is_short));
	}
	return NULL;
}
