#include "symbols/elf/elf_symbols.h"

#ifdef HAVE_LZMA
#include <lzma.h>
#endif

#include "base/text.h"
#include "symbols/elf/code_layout.h"
#include "symbols/elf/dynamic.h"
#include "symbols/elf/eh_frame.h"
#include "symbols/elf/plt.h"
#include "symbols/go/pclntab.h"

#define MAX_SEGMENTS 64
#define MAX_MINI_DEBUG_INFO (256 * MIB)

struct reading {
	struct symbol_table *table;
	struct symbol_builder builder;
	size_t only_section; /* of a module, whose sections all start at address 0 */
};

static void reading_deinit(struct reading *reading)
{
	symbol_builder_deinit(&reading->builder);
}

static struct error *read_segments(Elf *elf, struct symbol_table *table)
{
	AUTO(code_layout_deinit) struct code_layout layout = {};

	TRY(code_layout_read(&layout, elf));
	vector_for_each(code, &layout.segments)
		if (code->has_offset && table->segments.count < MAX_SEGMENTS)
			TRY(vector_push(
				&table->segments,
				(struct segment){ code->file_offset, code->address, code->size }));
	return NULL;
}

static struct error *place_kernel(Elf *elf, const char *reference, struct symbol_table *table)
{
	uint64_t address = elf_reader_symbol_address(elf, reference);

	return address ? vector_push(&table->segments, (struct segment){ 0, address, UINT32_MAX })
		       : NULL;
}

static bool holds_code(Elf_Scn *section, GElf_Shdr *header)
{
	return gelf_getshdr(section, header) && header->sh_flags & SHF_EXECINSTR;
}

/* The kernel puts a module's first section of code at its base. The rest depends on the kernel. */
static struct error *place_module(Elf *elf, struct reading *reading)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (holds_code(section, &header) && header.sh_size) {
			reading->only_section = elf_ndxscn(section);
			return vector_push(&reading->table->segments,
					   (struct segment){ 0, 0, header.sh_size });
		}
	}
	return NULL;
}

static bool names_code(const GElf_Sym *symbol, const char *name)
{
	switch (GELF_ST_TYPE(symbol->st_info)) {
	case STT_FUNC:
	case STT_GNU_IFUNC:
	case STT_OBJECT:
		return *name;
	case STT_NOTYPE:
		/* $x and the like mark the instruction set, and hidden labels are annotations. */
		return *name && *name != '$' && !starts_with(name, ".L") &&
		       GELF_ST_VISIBILITY(symbol->st_other) != STV_HIDDEN;
	default:
		return false;
	}
}

static struct error *add_symtab(struct reading *reading, Elf *elf, uint32_t type)
{
	Elf_Scn *entries = elf_reader_section_of_type(elf, type);
	struct symbol_source source;
	GElf_Shdr section;
	GElf_Ehdr file;
	GElf_Sym symbol;

	if (!gelf_getehdr(elf, &file) || !gelf_getshdr(entries, &section))
		return NULL;
	TRY(elf_reader_load(entries));
	TRY(elf_reader_load(elf_getscn(elf, section.sh_link)));

	struct elf_symtab symtab = elf_reader_symtab(elf, entries);

	for (size_t i = 0; elf_symtab_get(&symtab, i, &symbol, &source.name); i++) {
		/* The lowest bit marks Thumb code. */
		uint64_t address =
			symbol.st_value - (file.e_machine == EM_ARM ? symbol.st_value & 1 : 0);

		if (!names_code(&symbol, source.name) || symbol.st_shndx >= SHN_LORESERVE ||
		    (reading->only_section && symbol.st_shndx != reading->only_section) ||
		    !holds_code(elf_getscn(elf, symbol.st_shndx), &section) ||
		    !symbol_table_offset(reading->table, address, &source.offset))
			continue;
		source.size = symbol.st_size;
		source.room = saturating_sub(section.sh_addr + section.sh_size, address);
		source.binding = GELF_ST_BIND(symbol.st_info);
		source.is_function = GELF_ST_TYPE(symbol.st_info) == STT_FUNC;
		if (source.room)
			TRY(symbol_builder_add(&reading->builder, source));
	}
	return NULL;
}

#ifdef HAVE_LZMA
/* Leaves @out empty if @packed is damaged or too large. */
static struct error *unpack_xz(struct cursor packed, struct buffer *out)
{
	const size_t chunk = 64 * KIB;
	AUTO(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret result = lzma_stream_decoder(&stream, MAX_MINI_DEBUG_INFO, 0);

	stream.next_in = packed.at;
	stream.avail_in = packed.left;
	while (result == LZMA_OK && out->size < MAX_MINI_DEBUG_INFO) {
		TRY_ALLOC(stream.next_out = (uint8_t *)buffer_room(out, chunk));
		stream.avail_out = chunk;
		result = lzma_code(&stream, LZMA_FINISH);
		out->size += chunk - stream.avail_out;
	}
	if (result != LZMA_STREAM_END)
		out->size = 0;
	return result == LZMA_MEM_ERROR ? error_no_memory() : NULL;
}
#endif

/* MiniDebugInfo is a compressed ELF file with the symbols that .dynsym lacks. */
static struct error *add_mini_debug_info(struct reading *reading, Elf *elf, bool *found)
{
	Elf_Scn *section = elf_reader_section(elf, ".gnu_debugdata");
	AUTO_BUFFER struct buffer image = {};

	TRY(elf_reader_load(section));

	struct cursor packed = elf_reader_bytes(elf, section);

	if (!packed.left)
		return NULL;
#ifdef HAVE_LZMA
	TRY(unpack_xz(packed, &image));
#endif

	AUTO_ELF Elf *inner = image.size ? elf_memory(image.data, image.size) : NULL;

	*found = inner;
	return add_symtab(reading, inner, SHT_SYMTAB);
}

static struct error *add_range(void *context, const struct fde *fde)
{
	struct reading *reading = context;
	struct symbol_source source = { .size = fde->size };

	if (!symbol_table_offset(reading->table, fde->start, &source.offset))
		return NULL;
	return symbol_builder_add(&reading->builder, source);
}

static struct error *add_loader_symbols(struct reading *reading, Elf *elf)
{
	struct elf_symtab symtab = dynamic_symtab(elf);
	struct symbol_source source = { .is_function = true };
	GElf_Sym symbol;

	for (size_t i = 0; elf_symtab_get(&symtab, i, &symbol, &source.name); i++) {
		/* With no sections, only a size can say where a function ends. */
		if (!names_code(&symbol, source.name) || !symbol.st_shndx || !symbol.st_size ||
		    GELF_ST_TYPE(symbol.st_info) == STT_OBJECT ||
		    !symbol_table_offset(reading->table, symbol.st_value, &source.offset))
			continue;
		source.size = symbol.st_size;
		source.binding = GELF_ST_BIND(symbol.st_info);
		TRY(symbol_builder_add(&reading->builder, source));
	}
	return NULL;
}

static struct error *add_go_functions(struct reading *reading, Elf *elf, bool *found)
{
	struct symbol_source source = { .binding = STB_GLOBAL };
	struct go_function function;
	struct pclntab table;

	TRY(elf_reader_load(elf_reader_section(elf, ".gopclntab")));
	*found = pclntab_find(&table, elf);
	for (uint64_t number = 0; number < table.function_count; number++) {
		if (!pclntab_function(&table, number, &function) ||
		    !symbol_table_offset(reading->table, function.start, &source.offset))
			continue;
		source.name = function.name;
		source.size = function.end - function.start;
		TRY(symbol_builder_add(&reading->builder, source));
	}
	return NULL;
}

/* What even a stripped executable or library has. */
static struct error *add_dynamic(struct reading *reading, Elf *elf)
{
	TRY(elf_nextscn(elf, NULL) ? add_symtab(reading, elf, SHT_DYNSYM)
				   : add_loader_symbols(reading, elf));
	TRY(plt_add_symbols(elf, reading->table, &reading->builder));
	return eh_frame_scan(elf, add_range, reading);
}

struct error *elf_symbols_read(const struct elf_sources *sources, struct symbol_table *table,
			       enum symbol_origin *origin)
{
	AUTO(reading_deinit) struct reading reading = { .table = table };
	bool from_debug = elf_reader_section_of_type(sources->debug, SHT_SYMTAB);
	Elf *richest = from_debug ? sources->debug : sources->binary;
	bool has_symtab = elf_reader_section_of_type(richest, SHT_SYMTAB), has_mini = false,
	     is_go = false;
	GElf_Ehdr file;

	if (!gelf_getehdr(richest, &file))
		return NULL;
	if (sources->reference)
		TRY(place_kernel(richest, sources->reference, table));
	else if (file.e_type == ET_REL)
		TRY(place_module(richest, &reading));
	else
		TRY(read_segments(sources->binary ?: richest, table));
	TRY(has_symtab ? add_symtab(&reading, richest, SHT_SYMTAB)
		       : add_mini_debug_info(&reading, richest, &has_mini));
	if (sources->binary && !sources->reference && file.e_type != ET_REL)
		TRY(add_dynamic(&reading, sources->binary));
	if (!has_symtab)
		TRY(add_go_functions(&reading, richest, &is_go));
	if (has_symtab)
		*origin = from_debug ? ORIGIN_DEBUG_FILE : ORIGIN_SYMTAB;
	else if (is_go)
		*origin = ORIGIN_GO_TABLE;
	else
		*origin = has_mini ? ORIGIN_MINI_DEBUG_INFO : ORIGIN_DYNSYM;
	return symbol_builder_finish(&reading.builder, table);
}
