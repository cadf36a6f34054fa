#include "unwind/tables.h"

#include <gelf.h>

#include "symbols/binary_private.h"
#include "symbols/elf/eh_frame.h"
#include "unwind/framing.h"
#include "unwind/go.h"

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
	rule_index_deinit(&tables->rule_index);
	table_deinit(&tables->rules);
	table_deinit(&tables->call_sites);
	table_deinit(&tables->prologues);
	map_deinit(&tables->roots);
}

static void tables_deinit(struct unwind_tables *tables)
{
	unwind_tables_forget_rules(tables);
	vector_free(&tables->framing);
	vector_free(&tables->go_stretches);
	map_deinit(&tables->epilogue_by_offset);
	table_deinit(&tables->epilogues);
	map_deinit(&tables->entry_paths);
	remote_space_free(tables->remote);
	dwarf_copy_deinit(&tables->debug_frame);
	if (tables->eh_frame)
		dwarf_cfi_end(tables->eh_frame);
	code_layout_deinit(&tables->layout);
	elf_end(tables->elf);
}

static void destroy(struct attachment *attachment)
{
	struct unwind_tables *tables = CONTAINER_OF(attachment, struct unwind_tables, attachment);

	late_result_cancel(&tables->late_binary);
	late_result_cancel(&tables->late_debug_file);
	tables_deinit(tables);
	free(tables);
}

void unwind_tables_account(struct unwind_tables *tables)
{
	size_t bytes = sizeof(*tables) + (tables->elf ? HANDLE_BYTES : 0) + tables->eh_frame_bytes +
		       tables->debug_frame.bytes + tables->remote_bytes +
		       rule_index_bytes(&tables->rule_index) + map_bytes(&tables->roots) +
		       tables->packed.capacity * sizeof(struct packed_rule) +
		       vector_bytes(&tables->framing) + vector_bytes(&tables->go_stretches) +
		       map_bytes(&tables->epilogue_by_offset) + map_bytes(&tables->entry_paths) +
		       tables->epilogues.capacity * tables->epilogues.item_size +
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

/* Without the memory for these rules, stacks that need them are marked, and sampling goes on. */
static bool read_debug_frame(struct unwind_tables *tables, int fd)
{
	static const char *const sections[] = { "frame", NULL };

	error_free(dwarf_copy_read(&tables->debug_frame, fd, sections, MAX_SECTION_SIZE));
	return tables->debug_frame.dwarf;
}

/* Through a handle of its own, which takes the large table with it when it is closed. */
static struct error *read_go_stretches(struct unwind_tables *tables, int fd)
{
	AUTO_ELF Elf *elf = elf_reader_open(fd);

	return elf ? go_stretches_read(tables, elf) : NULL;
}

/* A worker reads into tables of its own, from which the binary's then take what it has found. */
struct reading {
	struct binary_request request;
	struct unwind_tables tables;
	bool has_file;
	struct error *error;
};

static struct error *read_sections(struct reading *reading)
{
	struct unwind_tables *tables = &reading->tables;
	AUTO_CLOSE int fd = request_open(&reading->request);
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	uint64_t address;

	reading->has_file = elf;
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
	TRY(read_go_stretches(tables, fd));
	/* Go's own table serves better than its .debug_frame, which ignores the frame pointer. */
	tables->debug_file_tried = tables->go_stretches.count || read_debug_frame(tables, fd);
	/* Live it is nearly always needed, and a huge table would hold up the loop. */
	return reading->request.live ? framing_read(tables) : NULL;
}

static void run_on_binary(void *data)
{
	struct reading *reading = data;

	reading->error = read_sections(reading);
}

static void run_on_debug_file(void *data)
{
	struct reading *reading = data;
	AUTO_CLOSE int binary = request_open(&reading->request);
	AUTO_CLOSE int fd = request_open_debug(&reading->request, binary);

	reading->has_file = fd >= 0;
	read_debug_frame(&reading->tables, fd);
}

static void discard_reading(void *data)
{
	struct reading *reading = data;

	tables_deinit(&reading->tables);
	error_free(reading->error);
}

static void take_binary(struct unwind_tables *tables, struct reading *reading)
{
	struct unwind_tables *found = &reading->tables;

	if (found->elf && !reading->error) {
		found->attachment = tables->attachment;
		found->binary = tables->binary;
		*tables = *found;
		*found = (struct unwind_tables){};
		unwind_tables_account(tables);
	}
	tables->is_late = false;
	tables->retry_after = reading->has_file ? 0 : binary_epoch(tables->binary);
}

static void take_debug_file(struct unwind_tables *tables, struct reading *reading)
{
	tables->debug_frame = reading->tables.debug_frame;
	reading->tables.debug_frame = (struct dwarf_copy){};
	tables->retry_after = reading->has_file ? 0 : binary_epoch(tables->binary);
}

static void take_late_binary(struct late_result *late, void *data)
{
	struct unwind_tables *tables = CONTAINER_OF(late, struct unwind_tables, late_binary);

	if (!data)
		return;
	binary_bump_epoch(tables->binary);
	take_binary(tables, data);
}

static void take_late_debug_file(struct late_result *late, void *data)
{
	struct unwind_tables *tables = CONTAINER_OF(late, struct unwind_tables, late_debug_file);

	if (!data)
		return;
	binary_bump_epoch(tables->binary);
	take_debug_file(tables, data);
	unwind_tables_forget_rules(tables);
}

/* Counts the file as missed, until what @run has read is taken. */
static bool read_on_worker(struct unwind_tables *tables, void (*run)(void *),
			   struct late_result *late, struct reading *reading)
{
	struct worker_call call = { .run = run,
				    .data = reading,
				    .size = sizeof(*reading),
				    .discard = discard_reading,
				    .key = tables->binary->serial,
				    .late = late };

	*reading = (struct reading){ .tables.architecture = tables->architecture };
	binary_make_request(tables->binary, &reading->request);
	reading->request.is_urgent = reading->request.live;
	tables->retry_after = binary_epoch(tables->binary);
	return !late->job && workers_call(binary_workers(tables->binary), call);
}

static struct error *read_binary(struct unwind_tables *tables)
{
	AUTO(discard_reading) struct reading reading;

	tables->late_binary.take = take_late_binary;
	tables->is_late = !read_on_worker(tables, run_on_binary, &tables->late_binary, &reading);
	if (!tables->is_late)
		take_binary(tables, &reading);
	return TAKE(reading.error);
}

static void read_debug_file(struct unwind_tables *tables)
{
	AUTO(discard_reading) struct reading reading;

	tables->debug_file_tried = true;
	tables->late_debug_file.take = take_late_debug_file;
	if (read_on_worker(tables, run_on_debug_file, &tables->late_debug_file, &reading))
		take_debug_file(tables, &reading);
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

struct unwind_tables *unwind_tables_so_far(const struct binary *binary)
{
	struct attachment *attachment = binary_attachment(binary, ATTACHMENT_UNWIND);

	return attachment ? CONTAINER_OF(attachment, struct unwind_tables, attachment) : NULL;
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

	struct unwind_tables *tables = unwind_tables_so_far(binary);

	if (UNLIKELY(!tables)) {
		TRY(attach(binary, architecture));
		tables = unwind_tables_so_far(binary);
	}
	if (tables->retry_after && tables->retry_after != binary_epoch(binary))
		TRY(retry(tables));
	*result = tables->elf ? tables : NULL;
	return NULL;
}

bool unwind_tables_are_late(const struct binary *binary)
{
	return unwind_tables_so_far(binary) && unwind_tables_so_far(binary)->is_late;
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
