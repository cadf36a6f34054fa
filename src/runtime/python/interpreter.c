#include "runtime/python/interpreter.h"

#include "base/file.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/python/functions.h"
#include "runtime/python/layouts.h"

/* Before 3.10 no section tells of an interpreter, and a larger table takes too long to search. */
#define MAX_UNPROMISING_SYMTAB (2 * MIB)

struct landmarks {
	GElf_Sym runtime, code_type, loop, collect, version, since_3_8, since_3_9, since_3_10;
};

static void find_landmarks(const struct elf_symtab *symtab, struct landmarks *found)
{
	const struct {
		const char *name;
		GElf_Sym *symbol;
	} wanted[] = {
		{ "_PyRuntime", &found->runtime },
		{ "PyCode_Type", &found->code_type },
		{ "_PyEval_EvalFrameDefault", &found->loop },
		{ "PyGC_Collect", &found->collect },
		{ "Py_Version", &found->version },
		{ "PyCode_NewWithPosOnlyArgs", &found->since_3_8 },
		{ "PyCMethod_New", &found->since_3_9 },
		{ "PyIter_Send", &found->since_3_10 },
	};
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 0; elf_symtab_get(symtab, i, &symbol, &name); i++)
		for (size_t j = 0;
		     symbol.st_shndx && is_python_symbol(name) && j < ARRAY_SIZE(wanted); j++)
			if (!strcmp(name, wanted[j].name))
				*wanted[j].symbol = symbol;
}

static Elf_Scn *symtab_worth_searching(Elf *elf, bool is_promising)
{
	Elf_Scn *section = elf_reader_section_of_type(elf, SHT_SYMTAB);
	GElf_Shdr header;

	return gelf_getshdr(section, &header) &&
			       (is_promising || header.sh_size <= MAX_UNPROMISING_SYMTAB)
		       ? section
		       : NULL;
}

/* Older ones show only by what they export. */
static uint32_t version_of(int fd, Elf *elf, const struct landmarks *found)
{
	uint32_t version = 0;
	unsigned minor = 7 + !!found->since_3_8.st_value + !!found->since_3_9.st_value +
			 !!found->since_3_10.st_value;

	if (found->version.st_value) {
		elf_read_initial(fd, elf, found->version.st_value, &version, sizeof(version));
		return version;
	}
	return found->runtime.st_value ? 3 << 24 | minor << 16 | 0xf0 : 0;
}

static struct error *describe(int fd, Elf *elf, struct python_interpreter *python)
{
	struct python_file file = { fd, elf, .exports = elf_exports(elf) };
	bool has_section = elf_reader_section(elf, ".PyRuntime");
	uint8_t published[MAX_PUBLISHED_BYTES] = {};
	struct landmarks found = {};
	struct stat status;

	find_landmarks(&file.exports, &found);
	if (!found.loop.st_value || python->has_host) {
		file.symbols = elf_reader_symtab(
			elf, symtab_worth_searching(elf, has_section || found.loop.st_value));
		find_landmarks(&file.symbols, &found);
	}
	/* A program that uses libpython may have copies of its variables, but not of its code. */
	python->support = has_section ? PYTHON_STRIPPED : NO_PYTHON;
	if (!found.code_type.st_value || (found.runtime.st_value && !found.loop.st_value) ||
	    (!found.loop.st_value && !found.collect.st_value) || fstat(fd, &status))
		return NULL;
	python->support = PYTHON_UNKNOWN;
	python->version = version_of(fd, elf, &found);
	elf_read_initial(fd, elf, found.runtime.st_value, published, sizeof(published));
	if (gelf_getclass(elf) != ELFCLASS64 || !found.runtime.st_value ||
	    !python_layout_of(python->version, cursor_over(published, sizeof(published), false),
			      &python->runtime.layout))
		return NULL;

	/* Segments may lie at different distances, so all counts from the one with the loop. */
	file.distance = elf_distance_to_offset(elf, found.loop.st_value);
	python->support = PYTHON_KNOWN;
	python->loop.start = python->runtime.places.loop = found.loop.st_value + file.distance;
	python->loop.end = python->loop.start + found.loop.st_size;
	python->runtime.places.state =
		interpreter_variable_at(elf, &file.exports, found.runtime.st_value, file.distance);
	python->runtime.state_size = found.runtime.st_size;
	python->runtime.places.code_type = interpreter_variable_at(
		elf, &file.exports, found.code_type.st_value, file.distance);
	python->inode = status.st_ino;
	python->size = status.st_size;
	if (python->has_host)
		TRY(find_interpreter_spans(&file, python));
	return find_collector(&file, found.collect.st_value, &python->collector);
}

void python_inspect(int fd, void *interpreter)
{
	struct python_interpreter found = *(struct python_interpreter *)interpreter;
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	struct error *error = fd >= 0 ? describe(fd, elf, &found) : NULL;

	if (!error)
		*(struct python_interpreter *)interpreter = found;
	error_free(error);
}
