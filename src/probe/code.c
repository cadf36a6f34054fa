#include "probe/code.h"

#include "symbols/elf/exports.h"

struct error *probe_code_init(struct probe_code *code, int fd, Elf *elf)
{
	GElf_Ehdr header;

	*code = (struct probe_code){ .fd = fd };
	if (!gelf_getehdr(elf, &header))
		return NULL;
	if (header.e_ident[EI_DATA] == ELFDATA2LSB)
		code->machine = elf_machine(elf);
	return code_layout_read(&code->layout, elf);
}

void probe_code_deinit(struct probe_code *code)
{
	code_layout_deinit(&code->layout);
}

struct error *code_check_machine(const struct probe_code *code)
{
	if (code->machine != EM_X86_64 && code->machine != EM_AARCH64)
		return error_new("only 64-bit code for x86-64 or aarch64 can be probed");
#ifndef HAVE_ZYDIS
	if (code->machine == EM_X86_64)
		return error_new("probing x86-64 code needs Zydis, which this build of ptop lacks");
#endif
	return NULL;
}

static void move_window(struct probe_code *code, uint64_t offset)
{
	if (offset >= code->window_start &&
	    offset - code->window_start + MAX_INSTRUCTION_SIZE <= code->window_size)
		return;

	ssize_t size = TEMP_FAILURE_RETRY(
		pread(code->fd, code->window, sizeof(code->window), (off_t)offset));

	code->window_start = offset;
	code->window_size = MAX(size, 0);
}

bool code_decode(struct probe_code *code, uint64_t offset, struct operation *operation)
{
	bool is_decoded = false;
	uint64_t address;

	if (offset > INT64_MAX || !code_layout_address(&code->layout, offset, &address))
		return false;
	move_window(code, offset);

	size_t skipped = offset - code->window_start, size = code->window_size - skipped;

	if (code->machine == EM_X86_64)
		is_decoded = decode_x86_64(code->window + skipped, size, operation);
	else if (code->machine == EM_AARCH64 && offset % 4 == 0)
		is_decoded = decode_aarch64(code->window + skipped, size, operation);
	operation->offset = offset;
	return is_decoded;
}

bool code_offset(const struct probe_code *code, uint64_t address, uint64_t *offset)
{
	const struct code_segment *segment = code_layout_segment(&code->layout, address);

	if (!segment || !segment->has_offset)
		return false;
	*offset = address - segment->address + segment->file_offset;
	return true;
}

bool code_target(const struct probe_code *code, const struct operation *operation, uint64_t *target)
{
	uint64_t address;

	return operation->has_target &&
	       code_layout_address(&code->layout, operation->offset, &address) &&
	       code_offset(code, address + (uint64_t)operation->distance, target);
}
