#include "symbols/elf/dynamic.h"

#define MAX_SEGMENTS 4096

struct dynamic_tables {
	uint64_t symbols, strings, strings_size, hash, gnu_hash;
};

/* At most @size bytes of what is loaded at @address. */
static Elf_Data *read_loaded(Elf *elf, uint64_t address, uint64_t size, Elf_Type type)
{
	GElf_Phdr segment;

	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
		uint64_t skipped = address - segment.p_vaddr;

		if (segment.p_type != PT_LOAD || skipped >= segment.p_filesz)
			continue;
		size = MIN(MIN(size, segment.p_filesz - skipped), MAX_SECTION_SIZE);
		size -= size % gelf_fsize(elf, type, 1, EV_CURRENT);
		return elf_getdata_rawchunk(elf, (int64_t)(segment.p_offset + skipped), size, type);
	}
	return NULL;
}

static struct cursor cursor_of(const Elf_Data *data)
{
	return data && data->d_buf ? cursor_over(data->d_buf, data->d_size, false)
				   : (struct cursor){};
}

static struct dynamic_tables find_tables(Elf *elf)
{
	struct dynamic_tables tables = {};
	Elf_Data *entries = NULL;
	GElf_Phdr segment;
	GElf_Dyn entry;

	for (int i = 0; !entries && i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_DYNAMIC)
			entries = read_loaded(elf, segment.p_vaddr, segment.p_filesz, ELF_T_DYN);
	for (int i = 0; entries && gelf_getdyn(entries, i, &entry) && entry.d_tag; i++) {
		if (entry.d_tag == DT_SYMTAB)
			tables.symbols = entry.d_un.d_ptr;
		else if (entry.d_tag == DT_STRTAB)
			tables.strings = entry.d_un.d_ptr;
		else if (entry.d_tag == DT_STRSZ)
			tables.strings_size = entry.d_un.d_val;
		else if (entry.d_tag == DT_HASH)
			tables.hash = entry.d_un.d_ptr;
		else if (entry.d_tag == DT_GNU_HASH)
			tables.gnu_hash = entry.d_un.d_ptr;
	}
	return tables;
}

/* The last symbol ends the chain of the highest bucket. */
static uint64_t count_by_gnu_hash(Elf *elf, uint64_t address)
{
	enum { MAX_TABLE_SIZE = 64 << 20 };
	struct cursor words = cursor_of(read_loaded(elf, address, MAX_TABLE_SIZE, ELF_T_WORD));
	uint32_t buckets = cursor_u32(&words), first = cursor_u32(&words), last = 0;
	uint32_t filter_words = cursor_u32(&words);

	cursor_u32(&words);
	cursor_take_array(&words, filter_words, gelf_fsize(elf, ELF_T_ADDR, 1, EV_CURRENT));
	for (; buckets && words.left; buckets--) {
		uint32_t start = cursor_u32(&words);

		last = MAX(last, start);
	}
	if (last < first)
		return first;
	cursor_take_array(&words, last - first, sizeof(uint32_t));
	while (words.left && !(cursor_u32(&words) & 1))
		last++;
	return (uint64_t)last + 1;
}

static uint64_t count_symbols(Elf *elf, const struct dynamic_tables *tables)
{
	if (!tables->hash)
		return tables->gnu_hash ? count_by_gnu_hash(elf, tables->gnu_hash) : 0;

	struct cursor words = cursor_of(read_loaded(elf, tables->hash, 8, ELF_T_WORD));

	cursor_u32(&words);
	return cursor_u32(&words);
}

struct elf_symtab dynamic_symtab(Elf *elf)
{
	struct dynamic_tables tables = find_tables(elf);
	uint64_t size = gelf_fsize(elf, ELF_T_SYM, count_symbols(elf, &tables), EV_CURRENT);

	if (!tables.symbols || !tables.strings || !size)
		return (struct elf_symtab){};
	return elf_symtab_of(
		read_loaded(elf, tables.symbols, size, ELF_T_SYM),
		cursor_of(read_loaded(elf, tables.strings, tables.strings_size, ELF_T_BYTE)));
}
