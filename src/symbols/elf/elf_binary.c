/* The symbols of a binary that is an ELF file, with those of its debug file. */
#include "symbols/kernel/kernel_symbols.h"
#include "symbols/type.h"

struct error *elf_read_symbols(const struct binary_request *request, struct loaded_symbols *loaded)
{
	bool is_kernel = request->identity.kind == BINARY_KERNEL;
	struct path debug_path;
	AUTO_CLOSE int fd = request_find(request, &loaded->finding);
	struct stat before, debug_status;
	bool is_open = fd >= 0 && !fstat(fd, &before);
	AUTO_CLOSE int debug_fd = request_find_debug(request, fd, &debug_path);
	AUTO_ELF Elf *binary = elf_reader_open(fd);
	AUTO_ELF Elf *debug = elf_reader_open(debug_fd);
	struct elf_sources sources = { binary, debug,
				       is_kernel ? kernel_reference(request->path.text) : NULL };

	loaded->has_binary = binary;
	if (debug && !fstat(debug_fd, &debug_status))
		loaded->debug_file = file_mark_of(&debug_status);
	if (is_open)
		loaded->finding.status = binary ? SYMBOLS_NO_SYMBOLS : SYMBOLS_NOT_ELF;
	TRY(elf_symbols_read(&sources, &loaded->table, &loaded->origin));
	if (is_open && !request_still_matches(request, fd, &before)) {
		symbol_table_deinit(&loaded->table);
		loaded->finding.status = SYMBOLS_CHANGED;
	}
	if (loaded->table.symbols.count && loaded->origin == ORIGIN_DEBUG_FILE)
		loaded->finding.path = debug_path;
	return NULL;
}
