#include "probe/image.h"

#include "base/file.h"
#include "base/text.h"
#include "symbols/elf/dynamic.h"
#include "symbols/elf/exports.h"

struct error *probe_image_open(struct probe_image *image, struct plan_files files)
{
	elf_version(EV_CURRENT);
	image->binary = elf_reader_open(files.binary);
	if (files.debug >= 0)
		image->debug = elf_reader_open(files.debug);
	return probe_code_init(&image->code, files.binary, image->binary);
}

struct error *probe_image_read_functions(struct probe_image *image)
{
	struct elf_sources sources = { .binary = image->binary, .debug = image->debug };

	if (!image->binary)
		return NULL;
	pclntab_find(&image->go, image->binary);
	return elf_symbols_read(&sources, &image->table, &image->origin);
}

void probe_image_close(struct probe_image *image)
{
	symbol_table_deinit(&image->table);
	probe_code_deinit(&image->code);
	elf_reader_close(&image->debug);
	elf_reader_close(&image->binary);
}

static struct error *visit_symtab(const struct probe_image *image, struct elf_symtab symtab,
				  function_visitor *visit, void *context)
{
	struct function_symbol function;
	GElf_Sym symbol;

	for (size_t i = 0; elf_symtab_get(&symtab, i, &symbol, &function.name); i++) {
		function.is_ifunc = GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC;
		if ((function.is_ifunc || GELF_ST_TYPE(symbol.st_info) == STT_FUNC) &&
		    symbol.st_shndx != SHN_UNDEF &&
		    code_offset(&image->code, symbol.st_value, &function.offset))
			TRY(visit(context, &function));
	}
	return NULL;
}

static struct elf_symtab symtab_of(Elf *elf)
{
	return elf_reader_symtab(elf, elf_reader_section_of_type(elf, SHT_SYMTAB));
}

struct error *probe_image_visit(const struct probe_image *image, function_visitor *visit,
				void *context)
{
	if (!image->binary)
		return NULL;

	bool has_sections = elf_nextscn(image->binary, NULL);
	struct elf_symtab exports =
		has_sections ? elf_exports(image->binary) : dynamic_symtab(image->binary);

	TRY(visit_symtab(image, exports, visit, context));
	TRY(visit_symtab(image, symtab_of(image->binary), visit, context));
	if (image->debug)
		TRY(visit_symtab(image, symtab_of(image->debug), visit, context));
	if (image->origin != ORIGIN_GO_TABLE && image->origin != ORIGIN_MINI_DEBUG_INFO)
		return NULL;
	vector_for_each(symbol, &image->table.symbols) {
		struct function_symbol function = { .name = symbol_name(&image->table, symbol),
						    .offset = symbol->start };

		if (symbol->name && !ends_with(function.name, "@plt"))
			TRY(visit(context, &function));
	}
	return NULL;
}

const char *probe_image_name_at(const struct probe_image *image, uint64_t offset)
{
	const struct symbol *symbol = symbol_table_find(&image->table, offset);

	return symbol ? symbol_name(&image->table, symbol) : "";
}

bool probe_image_follow_stub(const struct probe_image *image, uint64_t offset, uint64_t *function)
{
	const char *stub = probe_image_name_at(image, offset);
	GElf_Sym found = {};

	if (!ends_with(stub, "@plt"))
		return false;

	struct elf_symtab exports = elf_exports(image->binary);
	struct path name = path_format("%.*s", (int)strcspn(stub, "@"), stub);

	elf_find_symbols(&exports, WORDS(name.text), &found);
	*function = found.st_value + elf_distance_to_offset(image->binary, found.st_value);
	return found.st_shndx && GELF_ST_TYPE(found.st_info) == STT_FUNC;
}
