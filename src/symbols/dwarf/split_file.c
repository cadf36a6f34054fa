#include "symbols/dwarf/split_file.h"

#include <dwarf.h>

#include "base/text.h"

void split_file_deinit(struct split_file *file)
{
	elf_end(file->elf);
	unpacked_sections_free(&file->unpacked);
	*file = (struct split_file){};
}

static struct cursor read_section(struct split_file *file, const char *name)
{
	Elf_Scn *section = elf_reader_section(file->elf, name);

	if (!section || !section_unpack(file->elf, section, MAX_SECTION_SIZE, &file->unpacked))
		return (struct cursor){};
	return elf_reader_bytes(file->elf, section);
}

/* The path is untrusted, and a unit is believed only if it has the id that the binary names. */
static bool open_file(struct split_file *file, int root, const char *path)
{
	AUTO_CLOSE int fd = open_regular_in(root, path);

	if (fd < 0 || !is_stored_file(fd) || !(file->elf = elf_reader_open(fd)))
		return false;
	file->sections = (struct split_sections){
		.info = read_section(file, ".debug_info.dwo"),
		.abbreviations = read_section(file, ".debug_abbrev.dwo"),
		.strings = read_section(file, ".debug_str.dwo"),
		.string_offsets = read_section(file, ".debug_str_offsets.dwo"),
		.range_lists = read_section(file, ".debug_rnglists.dwo"),
	};
	file->index = read_section(file, ".debug_cu_index");
	elf_cntl(file->elf, ELF_C_FDDONE);
	return true;
}

void split_package_open(struct split_file *package, const struct binary_request *request)
{
	struct path path = path_format("%s.dwp", path_undeleted(request->path.text).text);
	AUTO(roots_close) struct roots roots;

	roots_open(&roots, request);
	for (size_t i = 0; i < roots.count && !package->elf; i++)
		open_file(package, roots.fds[i], path.text);
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

static const char *file_name_of(Dwarf_Die *skeleton)
{
	return text_of(skeleton, DW_AT_dwo_name) ?: text_of(skeleton, DW_AT_GNU_dwo_name);
}

bool is_skeleton(Dwarf_Die *unit)
{
	return file_name_of(unit);
}

static uint64_t number_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? 0 : value;
}

static struct cursor section_from(const struct dwarf_copy *binary, const char *name, uint64_t base)
{
	struct cursor bytes = elf_reader_bytes(binary->elf, elf_reader_section(binary->elf, name));

	cursor_take(&bytes, base);
	return bytes;
}

static struct error *visit_in(const struct split_file *file, const struct dwarf_copy *binary,
			      Dwarf_Die *skeleton, const struct split_visitor *visitor,
			      bool *is_found)
{
	struct split_sections sections = file->sections;
	uint64_t addresses =
		number_of(skeleton, DW_AT_addr_base) ?: number_of(skeleton, DW_AT_GNU_addr_base);
	Dwarf_Addr low;

	sections.addresses = section_from(binary, ".debug_addr", addresses);
	sections.old_ranges =
		section_from(binary, ".debug_ranges", number_of(skeleton, DW_AT_GNU_ranges_base));
	sections.base_address = dwarf_lowpc(skeleton, &low) ? 0 : low;
	if (dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &sections.id, NULL, NULL) ||
	    (file->index.left && !split_package_select(file->index, &sections)))
		return NULL;
	return split_unit_visit(&sections, visitor, is_found);
}

/* Where the compiler put it, or else beside the binary. */
static struct path loose_path(Dwarf_Die *skeleton, const struct binary_request *request,
			      bool is_beside)
{
	const char *name = file_name_of(skeleton), *binary = request->path.text;

	if (is_beside)
		return path_format("%.*s%s", (int)(base_name(binary) - binary), binary,
				   base_name(name));
	if (*name == '/')
		return path_format("%s", name);
	return path_format("%s/%s", text_of(skeleton, DW_AT_comp_dir) ?: "", name);
}

struct error *split_visit(const struct dwarf_copy *binary, Dwarf_Die *skeleton,
			  const struct split_file *package, const struct binary_request *request,
			  const struct split_visitor *visitor)
{
	AUTO(roots_close) struct roots roots;
	bool is_found = false;

	roots_open(&roots, request);
	if (package->elf)
		TRY(visit_in(package, binary, skeleton, visitor, &is_found));
	for (size_t i = 0; i < 2 * roots.count && !is_found; i++) {
		AUTO(split_file_deinit) struct split_file file = {};

		if (open_file(&file, roots.fds[i / 2], loose_path(skeleton, request, i % 2).text))
			TRY(visit_in(&file, binary, skeleton, visitor, &is_found));
	}
	return NULL;
}
