#include "unwind/tables.h"

#include <gelf.h>

#include "symbols/elf/eh_frame.h"
#include "unwind/framing.h"
#include "unwind/steppers.h"

/* Estimates of what libdw allocates. */
#define COMPLEX_RULE_BYTES 1024
#define HANDLE_BYTES (16 * KIB)

/* The dynamic loader's entry point has no rules, and makes its calls within so many bytes. */
#define ENTRY_CODE_SIZE 80

void unwind_tables_forget_rules(struct unwind_tables *tables)
{
	vector_for_each(rule, &tables->complex_rules)
		free(*rule);
	vector_free(&tables->complex_rules);
	free(tables->packed.entries);
	tables->packed = (struct packed_rules){};
	map_deinit(&tables->rule_by_granule);
	table_deinit(&tables->rules);
	table_deinit(&tables->call_sites);
	table_deinit(&tables->prologues);
	map_deinit(&tables->roots);
}

static void destroy(struct attachment *attachment)
{
	struct unwind_tables *tables = CONTAINER_OF(attachment, struct unwind_tables, attachment);

	unwind_tables_forget_rules(tables);
	vector_free(&tables->framing);
	vector_free(&tables->go_depths);
	vector_free(&tables->go_borders);
	remote_space_free(tables->remote);
	dwarf_copy_deinit(&tables->debug_frame);
	if (tables->eh_frame)
		dwarf_cfi_end(tables->eh_frame);
	code_layout_deinit(&tables->layout);
	elf_end(tables->elf);
	free(tables);
}

void unwind_tables_account(struct unwind_tables *tables)
{
	size_t bytes = sizeof(*tables) + (tables->elf ? HANDLE_BYTES : 0) + tables->eh_frame_bytes +
		       tables->debug_frame.bytes + tables->remote_bytes +
		       map_bytes(&tables->rule_by_granule) + map_bytes(&tables->roots) +
		       tables->packed.capacity * sizeof(struct packed_rule) +
		       vector_bytes(&tables->framing) + vector_bytes(&tables->go_depths) +
		       vector_bytes(&tables->go_borders) +
		       tables->call_sites.capacity * tables->call_sites.item_size +
		       tables->prologues.capacity * tables->prologues.item_size +
		       tables->rules.capacity * tables->rules.item_size +
		       tables->complex_rules.count * COMPLEX_RULE_BYTES;

	if (bytes > tables->attachment.bytes)
		binary_attachment_grew(tables->binary, ATTACHMENT_UNWIND,
				       bytes - tables->attachment.bytes);
}

static void find_stubs(struct unwind_tables *tables)
{
	GElf_Shdr header;

	for (size_t index = 0; index < PLT_SECTION_COUNT; index++)
		if (gelf_getshdr(elf_reader_section(tables->elf, plt_sections[index]), &header))
			tables->stubs[index] =
				(struct address_span){ header.sh_addr, header.sh_size };
}

static bool read_debug_frame(struct unwind_tables *tables, int fd)
{
	static const char *const sections[] = { "frame", NULL };

	return dwarf_copy_read(&tables->debug_frame, fd, sections, MAX_SECTION_SIZE);
}

/* Through a handle of its own, which takes the large table with it when it is closed. */
static struct error *read_go_depths(struct unwind_tables *tables, int fd)
{
	AUTO_ELF Elf *elf = elf_reader_open(fd);

	return elf ? go_depths_read(tables, elf) : NULL;
}

static struct error *read_binary(struct unwind_tables *tables)
{
	AUTO_CLOSE int fd = binary_open(tables->binary);
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	uint64_t address;

	tables->retry_after = elf ? 0 : binary_epoch(tables->binary);
	if (!elf || gelf_getclass(elf) != ELFCLASS64)
		return NULL;
	TRY(code_layout_read(&tables->layout, elf));
	if (tables->layout.machine != tables->architecture->machine)
		return NULL;
	tables->elf = TAKE(elf);
	find_stubs(tables);

	Elf_Data *data = eh_frame_data(tables->elf, &address);

	tables->eh_frame_bytes = data ? data->d_size : 0;
	tables->eh_frame = eh_frame_open(tables->elf, lseek(fd, 0, SEEK_END));
	elf_cntl(tables->elf, ELF_C_FDDONE);
	TRY(read_go_depths(tables, fd));
	/* Go's own table serves better than its .debug_frame, which ignores the frame pointer. */
	tables->debug_file_tried = tables->go_depths.count || read_debug_frame(tables, fd);
	unwind_tables_account(tables);
	return NULL;
}

static struct error *attach(struct binary *binary, const struct architecture *architecture)
{
	struct unwind_tables *tables = calloc(1, sizeof(*tables));

	TRY_ALLOC(tables);
	tables->attachment = (struct attachment){ .destroy = destroy, .bytes = sizeof(*tables) };
	tables->binary = binary;
	tables->architecture = architecture;
	binary_attach(binary, ATTACHMENT_UNWIND, &tables->attachment);
	return read_binary(tables);
}

/* A new epoch may mean that the missing file can be had now. */
static struct error *retry(struct unwind_tables *tables)
{
	if (!tables->elf)
		return read_binary(tables);
	tables->retry_after = 0;
	tables->debug_file_tried = false;
	unwind_tables_forget_rules(tables);
	return NULL;
}

struct error *unwind_tables_of(struct binary *binary, const struct architecture *architecture,
			       struct unwind_tables **result)
{
	*result = NULL;
	if (!binary->traits.has_unwind_rules)
		return NULL;
	if (!binary_attachment(binary, ATTACHMENT_UNWIND))
		TRY(attach(binary, architecture));

	struct unwind_tables *tables = CONTAINER_OF(binary_attachment(binary, ATTACHMENT_UNWIND),
						    struct unwind_tables, attachment);

	if (tables->retry_after && tables->retry_after != binary_epoch(binary))
		TRY(retry(tables));
	*result = tables->elf ? tables : NULL;
	return NULL;
}

bool unwind_tables_lack_file(const struct binary *binary)
{
	struct attachment *attachment = binary_attachment(binary, ATTACHMENT_UNWIND);

	return attachment &&
	       CONTAINER_OF(attachment, struct unwind_tables, attachment)->retry_after;
}

static void read_debug_file(struct unwind_tables *tables)
{
	AUTO_CLOSE int fd = binary_open_debug(tables->binary);

	tables->debug_file_tried = true;
	if (fd < 0)
		tables->retry_after = binary_epoch(tables->binary);
	else
		read_debug_frame(tables, fd);
}

Dwarf_Frame *unwind_tables_find(struct unwind_tables *tables, uint64_t address)
{
	Dwarf_Frame *found;

	if (!dwarf_cfi_addrframe(tables->eh_frame, address, &found))
		return found;
	if (!tables->debug_file_tried)
		read_debug_file(tables);
	return dwarf_cfi_addrframe(dwarf_getcfi(tables->debug_frame.dwarf), address, &found)
		       ? NULL
		       : found;
}

bool unwind_tables_has_stub_at(const struct unwind_tables *tables, uint64_t address)
{
	for (size_t index = 0; index < PLT_SECTION_COUNT; index++)
		if (address - tables->stubs[index].start < tables->stubs[index].size)
			return true;
	return false;
}

bool unwind_tables_is_stub(const struct unwind_tables *tables, uint64_t offset)
{
	uint64_t address;

	return code_layout_address(&tables->layout, offset, &address) &&
	       unwind_tables_has_stub_at(tables, address);
}

bool unwind_tables_is_entry(const struct unwind_tables *tables, uint64_t offset)
{
	uint64_t address;

	return tables->layout.entry && code_layout_address(&tables->layout, offset, &address) &&
	       address - tables->layout.entry < ENTRY_CODE_SIZE;
}
