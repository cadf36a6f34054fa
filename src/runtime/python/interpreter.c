#include "runtime/python/interpreter.h"

#include "base/file.h"

#define MAX_SEGMENTS 4096
#define RELEASE_CANDIDATE 0xc

/* From each version's own headers; `make check-python` tries them all. */
#define UP_TO_3_10                                                                                 \
	.first_interpreter = 32, .first_thread = 8, .next_thread = 8, .thread_id = 176,            \
	.top_frame = 24, .frame_size = 112, .previous = 24, .code = 32, .code_size = 128,          \
	.name = 112, .path = 104, .first_line = 40, .line_table = 120, .object_header = 16,        \
	.text_header = 48, .text_kind_shift = 2
#define FROM_3_12 .next_thread = 8, .previous = 8, .instruction = 56
#define FROM_3_13 FROM_3_12, .thread_id = 152, .top_frame = 72
#define WITH_GIL                                                                                   \
	.name = 128, .path = 112, .first_line = 68, .line_table = 136, .code_version = 92,         \
	.object_header = 16, .text_header = 40, .text_kind_shift = 2
#define WITHOUT_GIL                                                                                \
	.name = 144, .path = 128, .first_line = 84, .line_table = 152, .code_version = 108,        \
	.object_header = 32, .text_header = 56

static const struct python_layout layouts[] = {
	{ .minor = 8, UP_TO_3_10, .instruction = 104 },
	{ .minor = 9, UP_TO_3_10, .instruction = 104 },
	{ .minor = 10, UP_TO_3_10, .instruction = 96 },
	{ .minor = 11,
	  .first_interpreter = 40,
	  .first_thread = 16,
	  .next_thread = 8,
	  .thread_id = 152,
	  .top_frame = 56,
	  .c_top_frame = 8,
	  .c_previous = 16,
	  .frame_size = 72,
	  .previous = 48,
	  .code = 32,
	  .instruction = 56,
	  .owner = 69,
	  .is_entry = 68,
	  .code_size = 184,
	  .name = 128,
	  .path = 112,
	  .first_line = 72,
	  .line_table = 136,
	  .object_header = 16,
	  .text_header = 48,
	  .text_kind_shift = 2 },
	{ .minor = 12,
	  FROM_3_12,
	  WITH_GIL,
	  .first_interpreter = 40,
	  .first_thread = 72,
	  .thread_id = 136,
	  .top_frame = 56,
	  .c_previous = 8,
	  .frame_size = 72,
	  .owner = 70,
	  .code_size = 192 },
	{ .minor = 13, FROM_3_13, WITH_GIL, .frame_size = 72, .owner = 70, .code_size = 200 },
	{ .minor = 14, FROM_3_13, WITH_GIL, .frame_size = 80, .owner = 74, .code_size = 208 },
};

static const struct python_layout free_threaded_layouts[] = {
	{ .minor = 13,
	  FROM_3_13,
	  WITHOUT_GIL,
	  .frame_size = 72,
	  .owner = 70,
	  .code_size = 216,
	  .text_kind_shift = 2 },
	{ .minor = 14,
	  FROM_3_13,
	  WITHOUT_GIL,
	  .frame_size = 80,
	  .owner = 78,
	  .code_size = 232,
	  .text_kind_shift = 8,
	  .bytecode_copy = 72,
	  .bytecode_copies = 224 },
};

const struct python_layout *python_layout_of(unsigned minor, bool is_free_threaded)
{
	const struct python_layout *all = is_free_threaded ? free_threaded_layouts : layouts;
	size_t count = is_free_threaded ? ARRAY_SIZE(free_threaded_layouts) : ARRAY_SIZE(layouts);

	return minor - all->minor < count ? &all[minor - all->minor] : NULL;
}

/* The start of _PyRuntime, from 3.13 on. */
struct debug_offsets {
	char cookie[8];
	uint64_t version, is_free_threaded;
	uint64_t runtime_size, finalizing, first_interpreter;
	uint64_t interpreter_size, id, next_interpreter, first_thread;
};

struct landmarks {
	GElf_Sym runtime, code_type, eval, version, since_3_8, since_3_9, since_3_10;
};

static struct landmarks find_landmarks(Elf *elf)
{
	struct elf_symtab symtab =
		elf_reader_symtab(elf, elf_reader_section_of_type(elf, SHT_DYNSYM));
	struct landmarks found = {};
	const struct {
		const char *name;
		GElf_Sym *symbol;
	} wanted[] = {
		{ "_PyRuntime", &found.runtime },
		{ "PyCode_Type", &found.code_type },
		{ "_PyEval_EvalFrameDefault", &found.eval },
		{ "Py_Version", &found.version },
		{ "PyCode_NewWithPosOnlyArgs", &found.since_3_8 },
		{ "PyCMethod_New", &found.since_3_9 },
		{ "PyIter_Send", &found.since_3_10 },
	};
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 0; elf_symtab_get(&symtab, i, &symbol, &name); i++)
		for (size_t j = 0;
		     symbol.st_shndx && name[*name == '_'] == 'P' && j < ARRAY_SIZE(wanted); j++)
			if (!strcmp(name, wanted[j].name))
				*wanted[j].symbol = symbol;
	return found;
}

/* What is to be added to an address in that segment to get its offset. */
static uint64_t distance_to_offset(Elf *elf, uint64_t address)
{
	GElf_Phdr segment;

	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz)
			return segment.p_offset - segment.p_vaddr;
	return 0;
}

static bool read_initial(int fd, Elf *elf, uint64_t address, void *bytes, size_t size)
{
	return address && read_exactly(fd, bytes, size, address + distance_to_offset(elf, address));
}

/* As in sys.hexversion. Older ones show only by what they export. */
static uint32_t version_of(int fd, Elf *elf, const struct landmarks *found)
{
	uint32_t version = 0;
	unsigned minor = 7 + !!found->since_3_8.st_value + !!found->since_3_9.st_value +
			 !!found->since_3_10.st_value;

	if (found->version.st_value) {
		read_initial(fd, elf, found->version.st_value, &version, sizeof(version));
		return version;
	}
	return found->runtime.st_value ? 3 << 24 | minor << 16 | 0xf0 : 0;
}

static bool find_layout(int fd, Elf *elf, const struct landmarks *found, uint32_t version,
			struct python_layout *layout)
{
	unsigned minor = version >> 16 & 0xff;
	struct debug_offsets offsets = {};

	/* Layouts change until the first release candidate. */
	if (version >> 24 != 3 || (version >> 4 & 0xf) < RELEASE_CANDIDATE ||
	    gelf_getclass(elf) != ELFCLASS64 || !found->runtime.st_value)
		return false;
	if (minor >= 13 &&
	    (!read_initial(fd, elf, found->runtime.st_value, &offsets, sizeof(offsets)) ||
	     memcmp(offsets.cookie, "xdebugpy", sizeof(offsets.cookie)) != 0))
		return false;

	const struct python_layout *known = python_layout_of(minor, offsets.is_free_threaded);

	if (!known)
		return false;
	*layout = *known;
	if (minor >= 13) {
		layout->first_interpreter = offsets.first_interpreter;
		layout->next_interpreter = offsets.next_interpreter;
		layout->first_thread = offsets.first_thread;
	}
	return true;
}

struct python_interpreter python_interpreter_in(int fd)
{
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	struct landmarks found = find_landmarks(elf);
	struct python_interpreter python = { .support = PYTHON_UNKNOWN };
	struct stat status;

	/* A program that uses libpython may have copies of its variables, but not of its code. */
	if (!found.code_type.st_value || (found.runtime.st_value && !found.eval.st_value) ||
	    fstat(fd, &status))
		return (struct python_interpreter){ .support = NO_PYTHON };

	uint32_t version = version_of(fd, elf, &found);
	uint64_t distance = distance_to_offset(elf, found.eval.st_value);

	python.version = version ? format_label("%u.%u", version >> 24, version >> 16 & 0xff)
				 : format_label("before 3.7");
	if (!find_layout(fd, elf, &found, version, &python.runtime.layout))
		return python;
	python.support = PYTHON_KNOWN;
	python.runtime.runtime = found.runtime.st_value + distance;
	python.runtime.code_type = found.code_type.st_value + distance;
	python.eval_start = found.eval.st_value + distance;
	python.eval_end = python.eval_start + found.eval.st_size;
	python.inode = status.st_ino;
	python.size = status.st_size;
	return python;
}

void python_inspect(int fd, void *interpreter)
{
	if (fd >= 0)
		*(struct python_interpreter *)interpreter = python_interpreter_in(fd);
}
