/* Tells CRuby by its symbols, and names its code as its own backtraces do from 3.4 on. */
#include <ctype.h>

#include "base/text.h"
#include "runtime/interpreter/script_runtime.h"
#include "runtime/ruby/walk.h"

/* These come from the headers that 3.1 and 3.2 install, and from the accessors of the others. */
static const struct script_version versions[] = {
	/* The columns are those of enum ruby_field. */
	{ 301, { 1, 64, 40, 120, 0, 0, 0x1000 } },
	{ 302, { 2, 64, 48, 112, 0, 0, 0x1000 } },
	{ 303, { 3, 56, 48, 112, 152, 128, 0x1000 } },
	{ 304, { 4, 56, 48, 112, 152, 128, 0x2000 } },
	{ 400, { 5, 56, 48, 112, 152, 136, 0x2000 } },
	{},
};

static bool is_likely(const char *name)
{
	return starts_with(name, "ruby") || starts_with(name, "libruby");
}

static bool describe(int fd, Elf *elf, struct script_file *file)
{
	enum { API_VERSION, FUNCTION, SYMBOLS };
	struct elf_symtab exports = elf_exports(elf);
	GElf_Sym symbols[SYMBOLS] = {};
	uint32_t version[2];

	elf_find_symbols(&exports, WORDS("ruby_api_version", "rb_funcallv"), symbols);
	if (!symbols[FUNCTION].st_value ||
	    !elf_read_initial(fd, elf, symbols[API_VERSION].st_value, version, sizeof(version)))
		return false;
	file->version = version[0] * 100 + version[1];
	file->name = format_label("Ruby %u.%u", version[0], version[1]);
	file->layout.places.loop = symbols[FUNCTION].st_value +
				   elf_distance_to_offset(elf, symbols[FUNCTION].st_value);
	/* No symbol names its loop, which may therefore be anywhere. */
	file->loop = (struct code_span){ 0, file->size };
	return true;
}

/* The class goes before the last word of the label, as in "block in Cart#total". */
static void name_code(const struct code_definition *code, struct buffer *name, struct buffer *path)
{
	const char *label = (const char *)code->name;
	size_t size = strnlen(label, MIN(code->name_size, sizeof(code->name)));

	if (code->kind == RUBY_MAIN_FILE || code->kind == RUBY_REQUIRED_FILE) {
		label = code->kind == RUBY_MAIN_FILE ? RUBY_MAIN_LABEL : RUBY_REQUIRED_LABEL;
		size = strlen(label);
	}

	bool lacks_start = size == sizeof(code->name);
	const char *space = lacks_start ? NULL : memrchr(label, ' ', size);
	size_t before = space ? space + 1 - label : 0;

	buffer_add(name, label, before);
	/* A class without a name has a path such as "#<Class:0x1234>::Inner". */
	if (code->scope_size && (isupper(*code->scope) || *code->scope >= 0x80)) {
		buffer_add_code_text(name, code, scope);
		buffer_u8(name, code->kind == RUBY_SINGLETON_METHOD ? '.' : '#');
	}
	buffer_puts(name, lacks_start ? CUT_MARK : "");
	buffer_add(name, label + before, size - before);
	buffer_u8(name, 0);
	buffer_add_code_text(path, code, path);
	buffer_u8(path, 0);
}

static const struct script_ops script_ops = { .interpreter = { "ruby", { .name = name_code } },
					      .versions = versions,
					      .known_versions = "Ruby 3.1 to 4.0",
					      .describe = describe,
					      .needs_thread_pointer = true,
					      .begin = ruby_begin,
					      .step = ruby_step,
					      .define = ruby_define };

static const struct language language = {
	.name = "Ruby",
	.lists[SYSTEM_PATHS] = WORDS("/lib/ruby/", "/lib64/ruby/", "/share/ruby/", "<internal:"),
	.lists[LIBRARY_PATHS] = WORDS("/gems/", "/vendor_ruby/"),
	.lists[IDLE_FUNCTIONS] = WORDS(
		"*Puma::ThreadPool#spawn_thread", "*Puma::ThreadPool::Automaton#start!",
		"Puma::Server#handle_servers", "Puma::Reactor#select_loop", "Thread::Queue#pop"),
};

const struct runtime_ops ruby_runtime = { .language = &language,
					  .is_likely = is_likely,
					  SCRIPT_RUNTIME_OPS(script_ops) };
