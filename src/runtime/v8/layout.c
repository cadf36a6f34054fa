#include "runtime/v8/layout.h"

#include "base/text.h"
#include "base/vector.h"
#include "symbols/elf/eh_frame.h"

#define CONSTANT_PREFIX "v8dbg_"
#define BYTECODE_SIZES "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
/* The builtins take more than a megabyte, and nothing else without rules comes near that. */
#define LEAST_BUILTINS (512 * KIB)
/* Up to Node 20, so many types follow that of a plain function and are functions too. */
#define OTHER_FUNCTION_TYPES 14

/* This is what the constants do not tell, as measured on Node 18, 20, 22 and 24. */
static const struct {
	uint32_t major, minor;
	const char *library;
	struct v8_layout layout;
} versions[] = {
	{ 10,
	  2,
	  "libnode.so.108",
	  { .shared_data = 8,
	    .bytecode_positions = 32,
	    .code_data = 16,
	    .code_positions = 24,
	    .deopt_literals = 2,
	    .deopt_id = 5,
	    .deopt_shared = 6,
	    .deopt_inlinings = 7,
	    .vector_slot = 5 } },
	{ 11,
	  3,
	  "libnode.so.115",
	  { .shared_data = 8,
	    .bytecode_positions = 32,
	    .code_data = 16,
	    .code_positions = 24,
	    .code_start = 40,
	    .code_flags = 48,
	    .code_size = 56,
	    .vector_slot = 5 } },
	{ 12,
	  4,
	  "libnode.so.127",
	  { .shared_data = 8,
	    .bytecode_positions = 24,
	    .code_data = 8,
	    .code_positions = 16,
	    .vector_slot = 6 } },
	{ 13,
	  6,
	  "libnode.so.137",
	  { .shared_data = 8,
	    .bytecode_positions = 24,
	    .code_data = 8,
	    .code_positions = 16,
	    .vector_slot = 6,
	    .scope_start = 3 } },
};

#define CONSTANT(member, name)                                                                     \
	{                                                                                          \
		offsetof(struct v8_layout, member), name                                           \
	}

/* The name of a field ends with its type, which varies, so these are prefixes. */
static const struct {
	size_t member;
	const char *name;
} constants[] = {
	CONSTANT(map_type, "class_Map__instance_type__"),
	CONSTANT(first_other_type, "FirstNonstringType"),
	CONSTANT(type_of_map, "type_Map__MAP_TYPE"),
	CONSTANT(type_of_code, "type_Code__CODE_TYPE"),
	CONSTANT(type_of_stream, "type_InstructionStream__INSTRUCTION_STREAM_TYPE"),
	CONSTANT(type_of_bytecode, "type_BytecodeArray__BYTECODE_ARRAY_TYPE"),
	CONSTANT(type_of_shared, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"),
	CONSTANT(type_of_script, "type_Script__SCRIPT_TYPE"),
	CONSTANT(type_of_scope, "type_ScopeInfo__SCOPE_INFO_TYPE"),
	CONSTANT(type_of_vector, "type_FeedbackVector__FEEDBACK_VECTOR_TYPE"),
	CONSTANT(type_of_function, "type_JSFunction__JS_FUNCTION_TYPE"),
	CONSTANT(last_function_type, "LastJSFunctionType"),
	CONSTANT(function_shared, "class_JSFunction__shared__"),
	CONSTANT(shared_name, "class_SharedFunctionInfo__name_or_scope_info__"),
	CONSTANT(shared_script, "class_SharedFunctionInfo__script__"),
	CONSTANT(shared_script, "class_SharedFunctionInfo__script_or_debug_info__"),
	CONSTANT(scope_local_count, "scopeinfo_idx_ncontextlocals"),
	CONSTANT(scope_first_local, "scopeinfo_idx_first_vars"),
	CONSTANT(script_source, "class_Script__source__"),
	CONSTANT(script_name, "class_Script__name__"),
	CONSTANT(bytecode_data, "class_BytecodeArray__data__"),
	CONSTANT(code_start, "class_Code__instruction_start__"),
	CONSTANT(code_size, "class_Code__instruction_size__"),
	CONSTANT(code_flags, "class_Code__flags__"),
	CONSTANT(baseline_kind, "CodeKindBaseline"),
	CONSTANT(deopt_literals, "DeoptimizationDataLiteralArrayIndex"),
	CONSTANT(deopt_id, "DeoptimizationDataOptimizationIdIndex"),
	CONSTANT(deopt_shared, "DeoptimizationDataSharedFunctionInfoIndex"),
	CONSTANT(deopt_shared, "DeoptimizationDataWrappedSharedFunctionInfoIndex"),
	CONSTANT(deopt_inlinings, "DeoptimizationDataInliningPositionsIndex"),
	CONSTANT(wrapper_shared, "class_SharedFunctionInfoWrapper__shared_info__"),
};

static void read_constants(int fd, Elf *elf, const struct elf_symtab *exports,
			   struct v8_layout *layout)
{
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 0; elf_symtab_get(exports, i, &symbol, &name); i++) {
		if (!starts_with(name, CONSTANT_PREFIX))
			continue;
		for (size_t j = 0; j < ARRAY_SIZE(constants); j++)
			if (starts_with(name + strlen(CONSTANT_PREFIX), constants[j].name))
				elf_read_initial(fd, elf, symbol.st_value,
						 (char *)layout + constants[j].member,
						 sizeof(uint32_t));
	}
	if (!layout->last_function_type)
		layout->last_function_type = layout->type_of_function + OTHER_FUNCTION_TYPES;
}

typedef VECTOR(struct code_span) span_vector;

static struct error *add_span(void *spans, const struct fde *fde)
{
	return vector_push((span_vector *)spans,
			   (struct code_span){ fde->start, fde->start + fde->size });
}

static int by_start(const void *left, const void *right)
{
	return COMPARE(((const struct code_span *)left)->start,
		       ((const struct code_span *)right)->start);
}

/* No exported symbol marks the builtins, but they are the widest gap between unwind rules. */
static struct error *find_builtins(Elf *elf, struct code_span *builtins)
{
	AUTO_VECTOR span_vector spans = {};
	struct code_span gap = {};

	TRY(eh_frame_scan(elf, add_span, &spans));
	vector_sort(&spans, by_start);
	for (size_t i = 1; i < spans.count; i++)
		if (saturating_sub(spans.items[i].start, spans.items[i - 1].end) >
		    gap.end - gap.start)
			gap = (struct code_span){ spans.items[i - 1].end, spans.items[i].start };

	uint64_t distance = elf_distance_to_offset(elf, gap.start + (gap.end - gap.start) / 2);

	if (gap.end - gap.start >= LEAST_BUILTINS)
		*builtins = (struct code_span){ gap.start + distance, gap.end + distance };
	return NULL;
}

static void read_bytecode_sizes(int fd, Elf *elf, GElf_Sym table, struct v8_file *file)
{
	if (!table.st_value) {
		struct elf_symtab all =
			elf_reader_symtab(elf, elf_reader_section_of_type(elf, SHT_SYMTAB));

		elf_find_symbols(&all, WORDS(BYTECODE_SIZES), &table);
	}
	if (table.st_size <= sizeof(file->bytecode_sizes) &&
	    elf_read_initial(fd, elf, table.st_value, file->bytecode_sizes, table.st_size))
		file->bytecode_count = table.st_size / OPERAND_SCALES;
}

enum { MAJOR, MINOR, SIZES, SYMBOLS };

/* Gives the row of its version, or their count. It sets the support, but never to V8_KNOWN. */
static size_t identify(int fd, Elf *elf, GElf_Sym symbols[SYMBOLS], struct v8_file *file)
{
	struct elf_symtab exports = elf_exports(elf);
	size_t row = 0;

	elf_find_symbols(&exports,
			 WORDS("_ZN2v88internal7Version6major_E", "_ZN2v88internal7Version6minor_E",
			       BYTECODE_SIZES),
			 symbols);
	file->support = NO_V8;
	if (elf_read_initial(fd, elf, symbols[MAJOR].st_value, &file->major, sizeof(file->major)) &&
	    elf_read_initial(fd, elf, symbols[MINOR].st_value, &file->minor, sizeof(file->minor)))
		file->support = V8_UNKNOWN;
	while (row < ARRAY_SIZE(versions) &&
	       (versions[row].major != file->major || versions[row].minor != file->minor))
		row++;
	return elf_machine(elf) == EM_X86_64 ? row : ARRAY_SIZE(versions);
}

static struct error *describe(int fd, Elf *elf, struct v8_file *file)
{
	struct elf_symtab exports = elf_exports(elf);
	GElf_Sym symbols[SYMBOLS] = {};
	size_t row = identify(fd, elf, symbols, file);

	if (row == ARRAY_SIZE(versions))
		return NULL;
	file->layout = versions[row].layout;
	read_constants(fd, elf, &exports, &file->layout);
	read_bytecode_sizes(fd, elf, symbols[SIZES], file);
	TRY(find_builtins(elf, &file->builtins));
	/* A build with compressed pointers, such as Electron's, has smaller fields. */
	if (file->builtins.end && file->layout.script_source == sizeof(uint64_t))
		file->support = V8_KNOWN;
	return NULL;
}

void v8_inspect(int fd, void *file)
{
	AUTO_ELF Elf *elf = fd < 0 ? NULL : elf_reader_open(fd);
	struct v8_file found = { .support = NO_V8 };

	if (fd >= 0 && !(elf && failed(describe(fd, elf, &found))))
		*(struct v8_file *)file = found;
}

bool v8_knows_program(int fd)
{
	AUTO_ELF Elf *elf = fd < 0 ? NULL : elf_reader_open(fd);
	GElf_Sym symbols[SYMBOLS] = {};
	struct v8_file file = {};

	if (!elf || elf_machine(elf) != EM_X86_64)
		return false;

	/* The names of the libraries that it needs are among those of its symbols. */
	struct cursor names = elf_exports(elf).strings;

	for (size_t i = 0; names.left && i < ARRAY_SIZE(versions); i++)
		if (memmem(names.at, names.left, versions[i].library,
			   strlen(versions[i].library) + 1))
			return true;
	return identify(fd, elf, symbols, &file) < ARRAY_SIZE(versions);
}
