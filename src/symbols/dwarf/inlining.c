#include "symbols/dwarf/inlining.h"

#include "symbols/elf/elf_reader.h"
#include "symbols/registry.h"

#define MISSING "Inlined functions count as their callers, since "

struct dwarf_search {
	struct binary_request request;
	bool has_file, has_dwarf, has_symtab, is_go;
};

static void inspect(struct dwarf_search *search, int fd)
{
	AUTO_ELF Elf *elf = elf_reader_open(fd);

	search->has_dwarf |=
		elf_reader_section(elf, ".debug_info") || elf_reader_section(elf, ".zdebug_info");
	search->has_symtab |= elf_reader_section_of_type(elf, SHT_SYMTAB) != NULL;
	search->is_go |= elf_reader_section(elf, ".go.buildinfo") != NULL;
}

/* This looks where line_index_load() does. */
static void look_for_dwarf(void *data)
{
	struct dwarf_search *search = data;
	AUTO_CLOSE int fd = request_open(&search->request);

	search->has_file = fd >= 0;
	inspect(search, fd);
	if (search->has_dwarf)
		return;

	AUTO_CLOSE int debug = request_open_debug(&search->request, fd);

	inspect(search, debug);
}

const char *binary_why_no_inlines(struct binary *binary)
{
	struct dwarf_search search = {};
	struct worker_call call = { .run = look_for_dwarf,
				    .data = &search,
				    .size = sizeof(search),
				    .key = binary->serial };

	if (binary->identity.kind != BINARY_FILE && binary->identity.kind != BINARY_KERNEL)
		return NULL;
	binary_make_request(binary, &search.request);
	if (!workers_call(binary_workers(binary), call))
		return NULL;
	if (binary->identity.kind == BINARY_KERNEL)
		return search.has_dwarf ? NULL
					: MISSING "the kernel's debug package is not installed.";
	if (!search.has_file)
		return MISSING "the binary is not at hand. Get the build that was profiled, with "
			       "its debug "
			       "information, and run: ptop buildid-cache --add FILE";
	if (search.has_dwarf)
		return NULL;
	if (search.is_go)
		return MISSING "the binary has no debug information. Build it without the linker's "
			       "-s and -w.";
	/* debuginfod is asked only for a binary whose symbols are incomplete. */
	if (search.has_symtab || state_of(binary)->has_saved_names)
		return MISSING
			"the binary has no debug information. Install its debug package, or build "
			"it with -g.";
	return MISSING "the binary has no debug information. Install its debug package, set "
		       "DEBUGINFOD_URLS, or "
		       "build it with -g and do not strip it.";
}
