/* The kernel's image, its modules and the code that it generates, as binaries. */
#include "symbols/kernel/kernel_symbols.h"
#include "symbols/registry.h"

struct error *kernel_read_symbols(const struct binary_request *request,
				  struct loaded_symbols *loaded)
{
	if (request->identity.kind == BINARY_KERNEL && !request->identity.extent) {
		loaded->finding.status = SYMBOLS_HIDDEN;
		return NULL;
	}
	loaded->origin = ORIGIN_KALLSYMS;
	TRY(kallsyms_read(request, &loaded->table, &loaded->finding));
	if (loaded->table.symbols.count)
		return NULL;

	enum symbol_status status = loaded->finding.status;

	symbol_table_deinit(&loaded->table);
	TRY(elf_read_symbols(request, loaded));
	loaded->finding.status = status;
	return NULL;
}

struct error *ksymbol_look_up(struct binary_state *state, UNUSED uint64_t offset,
			      UNUSED uint32_t version, UNUSED bool is_return,
			      struct place_info *info)
{
	const struct binary_identity *identity = &state->binary.identity;

	*info = (struct place_info){
		.source = FROM_BINARY,
		.function = { .size = (uint32_t)identity->extent, .binding = STB_GLOBAL },
		.name = identity->path,
	};
	return NULL;
}
