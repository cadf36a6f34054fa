#include "symbols/disassembly/disassemble.h"

#include <errno.h>
#include <sys/utsname.h>

#include "base/units.h"
#include "symbols/binary_private.h"
#include "symbols/disassembly/decoders.h"
#include "symbols/elf/code_layout.h"

#define MAX_FUNCTION_BYTES (2 * MIB)

static const struct binaries_config *config_of(const struct binary *binary)
{
	return binaries_config(binary_registry(binary));
}

/* For code that comes without an ELF header. */
static uint16_t recorded_machine(const struct binary *binary)
{
	const struct recording *recording = config_of(binary)->recording;
	struct utsname host = {};

	uname(&host);

	const char *name =
		recording && *recording->architecture ? recording->architecture : host.machine;

	if (!strcmp(name, "x86_64"))
		return EM_X86_64;
	if (!strcmp(name, "i686"))
		return EM_386;
	return !strcmp(name, "aarch64") || !strcmp(name, "arm64") ? EM_AARCH64 : EM_NONE;
}

/* Reads from code->address, and no further than its segment goes. */
static bool read_mapped(int fd, const struct code_layout *layout, struct machine_code *code)
{
	const struct code_segment *segment = code_layout_segment(layout, code->address);

	if (!segment || !segment->has_offset)
		return false;

	uint64_t skipped = code->address - segment->address;

	code->machine = layout->machine;
	code->size = MIN(code->size, segment->size - skipped);
	return read_exactly(fd, code->bytes, code->size, segment->file_offset + skipped);
}

struct file_reading {
	struct path kernel_path; /* "" for any other binary */
	struct machine_code code;
	bool is_found;
	uint8_t bytes[];
};

static void inspect_code(int fd, void *data)
{
	struct file_reading *reading = data;
	struct machine_code *code = &reading->code;
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	AUTO(code_layout_deinit) struct code_layout layout = {};

	code->bytes = reading->bytes;
	reading->is_found = !failed(code_layout_read(&layout, elf)) &&
			    (!*reading->kernel_path.text ||
			     code_layout_anchor(&layout, elf, reading->kernel_path.text)) &&
			    code_layout_address(&layout, code->offset, &code->address) &&
			    read_mapped(fd, &layout, code);
}

static struct error *read_from_file(struct binary *binary, struct machine_code *code, bool *found)
{
	size_t size = sizeof(struct file_reading) + code->size;
	AUTO_FREE struct file_reading *reading = calloc(1, size);

	TRY_ALLOC(reading);
	reading->code = *code;
	if (binary->identity.kind == BINARY_KERNEL)
		reading->kernel_path = path_format("%s", binary->identity.path);
	if (!binary_inspect(binary, NULL, inspect_code, reading, size))
		return error_code(ETIMEDOUT,
				  "cannot read the code of %s, as the file does not answer",
				  binary->identity.path);
	reading->code.bytes = memcpy(code->bytes, reading->bytes, code->size);
	*code = reading->code;
	*found = reading->is_found;
	return NULL;
}

static struct error *read_from_kcore(const struct binary *binary, struct machine_code *code,
				     bool *found)
{
	const struct binaries_config *config = config_of(binary);
	uint64_t base = binary->identity.kind == BINARY_KERNEL ? binary->identity.extent
							       : binary_mapped_by(binary)->start;

	if (!config->live || !base)
		return NULL;

	AUTO_CLOSE int fd = open_regular(path_format("%s/kcore", config->host.proc).text);
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	AUTO(code_layout_deinit) struct code_layout layout = {};

	TRY(code_layout_read(&layout, elf));
	code->address = base + code->offset;
	*found = read_mapped(fd, &layout, code);
	return NULL;
}

/* The running kernel comes first, since it patches its own code. */
static struct error *read_kernel_code(struct binary *binary, struct machine_code *code)
{
	bool is_image = binary->identity.kind == BINARY_KERNEL, found = false;

	TRY(read_from_kcore(binary, code, &found));
	if (!found && is_image)
		TRY(read_from_file(binary, code, &found));
	if (found)
		return NULL;
	return error_code(ENOENT, "the code of %s needs a live session that can read /proc/kcore%s",
			  string_text(binary->name),
			  is_image ? ", or this kernel's vmlinux: ptop buildid-cache --add vmlinux"
				   : "");
}

static struct error *read_jit_code(const struct binary *binary, const struct function *function,
				   struct machine_code *code)
{
	code->address = code->offset;
	code->machine = recorded_machine(binary);
	if (binary_read_dump(binary, function, code->bytes))
		return NULL;
	return error_code(ENOENT, "JIT code is kept only in a jitdump file; have the runtime write "
				  "one, as node --perf-prof does");
}

static struct error *read_code(struct binary *binary, const struct function *function,
			       struct machine_code *code)
{
	bool found = false;

	switch (binary->identity.kind) {
	case BINARY_KERNEL:
	case BINARY_MODULE:
	case BINARY_KSYMBOL:
		return read_kernel_code(binary, code);
	case BINARY_JIT:
		return read_jit_code(binary, function, code);
	case BINARY_OTHER:
		return error_code(ENOENT, "%s has no file to read its code from",
				  binary->identity.path);
	default:
		TRY(read_from_file(binary, code, &found));
		return found ? NULL
			     : error_code(ENOENT,
					  "cannot read the code of %s; add the same build with "
					  "ptop buildid-cache --add FILE",
					  binary->identity.path);
	}
}

struct error *disassemble_function(struct binary *binary, const struct function *function,
				   instruction_vector *instructions)
{
	if (function->kind == FUNCTION_UNKNOWN || function->kind == FUNCTION_PENDING ||
	    !function->size)
		return error_new("cannot tell where %s begins and ends",
				 string_text(function->name));
	if (function->size > MAX_FUNCTION_BYTES)
		return error_code(EFBIG, "%s is larger than %s, the most that ptop disassembles",
				  string_text(function->name),
				  format_size(MAX_FUNCTION_BYTES).text);

	AUTO_FREE uint8_t *bytes = malloc(function->size);
	struct machine_code code = { .bytes = bytes,
				     .size = function->size,
				     .offset = function->start };

	TRY_ALLOC(bytes);
	TRY(read_code(binary, function, &code));
	return decode_instructions(&code, instructions);
}
