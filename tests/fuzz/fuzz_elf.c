/* Any bytes as an ELF file, whose symbols and habits of framing are read. */
#include "symbols/elf/eh_frame.h"
#include "symbols/elf/elf_symbols.h"

static struct error *read_habits(UNUSED void *context, const struct fde *fde)
{
	struct fde_habits habits = fde_habits_of(fde, 6);

	if (habits.bases_on_frame_pointer && !habits.moves_stack)
		abort();
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(symbol_table_deinit) struct symbol_table table = {};
	AUTO_FREE char *image = malloc(size + 1);
	enum symbol_origin origin;

	elf_version(EV_CURRENT);

	AUTO_ELF Elf *elf = image && size ? elf_memory(memcpy(image, data, size), size) : NULL;

	if (elf_kind(elf) != ELF_K_ELF)
		return 0;
	error_free(eh_frame_scan(elf, read_habits, NULL));
	if (failed(elf_symbols_read(&(struct elf_sources){ .binary = elf }, &table, &origin)))
		return 0;
	vector_for_each(symbol, &table.symbols)
		if (symbol->name >= table.names_size)
			abort();
	return 0;
}
