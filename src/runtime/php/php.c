/* Tells PHP by its symbols, and names its code as its own backtraces do. */
#include "base/text.h"
#include "runtime/interpreter/script_runtime.h"
#include "runtime/php/walk.h"

/* These come from the headers of 8.2 and 8.5, and for the two between from phpspy's tables. */
static const struct script_version versions[] = {
	/* A version is the number of its API, and the columns are those of enum php_field. */
	{ 20220829, { 488, 80, 88, 152, 160 } },
	{ 20230831, { 488, 76, 80, 144, 152 } },
	{ 20240924, { 488, 96, 104, 168, 176 } },
	{ 20250925, { 512, 96, 104, 168, 176 } },
	{},
};

static bool is_likely(const char *name)
{
	return starts_with(name, "php") || starts_with(name, "libphp");
}

/* Each of its built-in modules has a text such as "API20220829,NTS". Gives the number, or 0. */
static uint32_t find_api(Elf *elf)
{
	static const char start[] = "API20";
	struct cursor data = elf_reader_bytes(elf, elf_reader_section(elf, ".rodata"));
	const char *found = data.left ? memmem(data.at, data.left, start, strlen(start)) : NULL;

	if (!found)
		return 0;
	cursor_take(&data, found + strlen("API") - (const char *)data.at);
	return strtoul(cursor_string(&data), NULL, 10);
}

static bool describe(UNUSED int fd, Elf *elf, struct script_file *file)
{
	enum { GLOBALS, LOOP, SYMBOLS };
	struct elf_symtab exports = elf_exports(elf);
	GElf_Sym symbols[SYMBOLS] = {};

	elf_find_symbols(&exports, WORDS("executor_globals", "execute_ex"), symbols);
	if (!symbols[LOOP].st_value)
		return false;

	uint64_t distance = elf_distance_to_offset(elf, symbols[LOOP].st_value);

	file->version = symbols[GLOBALS].st_value ? find_api(elf) : 0;
	file->name = symbols[GLOBALS].st_value ? format_label("PHP of API %u", file->version)
					       : format_label("Thread-safe PHP");
	file->loop.start = file->layout.places.loop = symbols[LOOP].st_value + distance;
	file->loop.end = file->loop.start + symbols[LOOP].st_size;
	file->layout.places.state =
		interpreter_variable_at(elf, &exports, symbols[GLOBALS].st_value, distance);
	return true;
}

/* The name of an anonymous class goes on after a NUL, and that part is left out. */
static void name_code(const struct code_definition *code, struct buffer *name, struct buffer *path)
{
	buffer_add_code_text(name, code, scope);
	if (name->size)
		buffer_puts(name, "::");
	buffer_add_code_text(name, code, name);
	if (!name->size)
		buffer_puts(name, code->kind == PHP_EVAL ? "{eval}" : "{main}");
	buffer_u8(name, 0);
	buffer_add_code_text(path, code, path);
	if (code->kind == PHP_INTERNAL)
		buffer_puts(path, "<internal>");
	buffer_u8(path, 0);
}

static const struct script_ops script_ops = { .interpreter = { "php", { .name = name_code } },
					      .versions = versions,
					      .known_versions = "PHP 8.2 to 8.5 without ZTS",
					      .describe = describe,
					      .begin = php_begin,
					      .step = php_step,
					      .define = php_define };

static const struct language language = {
	.name = "PHP",
	.lists[SYSTEM_PATHS] = WORDS("<internal>"),
	.lists[LIBRARY_PATHS] = WORDS("/vendor/", "/usr/share/php/"),
};

const struct runtime_ops php_runtime = { .language = &language,
					 .is_likely = is_likely,
					 SCRIPT_RUNTIME_OPS(script_ops) };
