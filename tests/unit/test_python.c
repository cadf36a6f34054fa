#include "testing.h"

#include <sys/utsname.h>

#include "base/text.h"
#include "bpf/loader.h"
#include "bpf/usercopy.h"
#include "python_image.h"
#include "query/script_names.h"
#include "query/script_source.h"
#include "runtime/python/code.h"
#include "runtime/python/layouts.h"
#include "runtime/python/outside.h"

static uint32_t line_in(const uint8_t *table, size_t size, unsigned minor, uint32_t offset)
{
	return python_line_at(cursor_over(table, size, false), minor, 1, offset);
}

static void assert_lines(const uint8_t *table, size_t size, unsigned minor, const uint32_t *starts)
{
	static const uint32_t lines[] = { 2, 3, 304, 305, 304 };

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		assert_int_equal(line_in(table, size, minor, starts[i]), lines[i]);
		if (i)
			assert_int_equal(line_in(table, size, minor, starts[i] - 2), lines[i - 1]);
	}
}

/* The tables are those that each version made for one function, whose lines dis has listed. */
static void each_format_of_line_table(UNUSED void **state)
{
	static const uint8_t of_3_9[] = { 0, 1, 8, 1, 10, 127, 0, 127, 0, 47, 2, 1, 2, 255 };
	static const uint8_t of_3_10[] = { 8, 1, 10, 1, 0, 127, 0, 127, 2, 47, 2, 1, 4, 255 };
	static const uint8_t of_3_11[] = { 128, 0,  216, 13, 14,  240, 0, 1,   5,  13,	240, 0,	  1,
					   5,	13, 136, 1,  221, 8,   9, 136, 33, 137, 4,   140, 4,
					   136, 4,  136, 4,  240, 90,  9, 0,   13, 14,	216, 8,	  9,
					   241, 3,  1,	 13, 10,  240, 0, 1,   5,  11 };

	assert_lines(of_3_9, sizeof(of_3_9), 9, (uint32_t[]){ 0, 8, 18, 20, 22 });
	assert_lines(of_3_10, sizeof(of_3_10), 10, (uint32_t[]){ 0, 8, 18, 20, 22 });
	assert_lines(of_3_11, sizeof(of_3_11), 11, (uint32_t[]){ 2, 10, 42, 44, 46 });
	assert_int_equal(line_in(of_3_10, sizeof(of_3_10), 10, 1000), 0);
	assert_int_equal(line_in(of_3_11, sizeof(of_3_11), 11, 1000), 0);
}

static void assert_text(const void *characters, size_t size, uint8_t width, const char *expected)
{
	AUTO_BUFFER struct buffer text = {};

	text_from_units(&text, cursor_over(characters, size, false), width);
	assert_string_equal(text.data, expected);
}

static void texts_of_each_width_become_utf_8(UNUSED void **state)
{
	assert_text("gr\xf6\0", 4, 1, "grö?");
	assert_text((uint16_t[]){ 0x4ef7, 0xdce9 }, 4, 2, "价\xe9");
	assert_text((uint32_t[]){ 0x1d465, 0x110000 }, 8, 4, "𝑥?");
}

static struct {
	struct image_head head;
	struct image_block blocks[1024];
	size_t count;
} image;

static bool read_image(UNUSED const struct remote_source *memory, uint64_t address, void *to,
		       size_t size)
{
	size_t found = 0;

	for (const struct image_block *block = image.blocks; block < image.blocks + image.count;
	     block++)
		for (size_t i = 0; i < IMAGE_BLOCK_SIZE; i++)
			if (block->address + i - address < size) {
				((uint8_t *)to)[block->address + i - address] = block->bytes[i];
				found++;
			}
	return found == size;
}

/* Gives the start of its _PyRuntime. */
static void load_image(const char *version, uint8_t published[MAX_PUBLISHED_BYTES])
{
	AUTO_CLOSE int fd = open_regular(
		path_format("%s/python/%s", getenv("FIXTURES") ?: "../tests/fixtures", version)
			.text);
	ssize_t size = read(fd, &image, offsetof(__typeof__(image), count));
	uint64_t state = image.head.state.address;

	assert_true(size > (ssize_t)sizeof(image.head));
	image.count = (size - sizeof(image.head)) / sizeof(*image.blocks);
	assert_true(!image.head.state.is_slot || read_image(NULL, state, &state, sizeof(state)));
	assert_true(read_image(NULL, state, published, MAX_PUBLISHED_BYTES));
}

typedef VECTOR(struct code_definition) definition_vector;

static bool knows_nothing(UNUSED void *context, UNUSED uint64_t code)
{
	return false;
}

static struct error *keep_definition(void *context, const struct code_definition *definition)
{
	return vector_push((definition_vector *)context, *definition);
}

static void put_text(struct buffer *out, const uint8_t *characters, size_t size, uint8_t width)
{
	text_from_units(out, cursor_over(characters, size, false), width);
	out->size--;
}

/* Only the workload's own frames get their lines. A bar follows each frame that C code called. */
static void put_frame(struct buffer *out, const struct walked_frame *frame,
		      const struct code_definition *code)
{
	put_text(out, code->name, code->name_size, code->name_width);
	if (code->path_size == strlen("posing.py") &&
	    !memcmp(code->path, "posing.py", code->path_size))
		buffer_printf(
			out, ":%u%s",
			python_line_at(cursor_over(code->line_table, code->line_table_size, false),
				       code->minor, code->first_line, frame->position),
			frame->entry ? "|" : "");
	buffer_u8(out, ' ');
}

static void assert_image(const char *version, const char *frames)
{
	AUTO_VECTOR definition_vector definitions = {};
	struct outside_request request = { .memory = { .read = read_image },
					   .wants_name = true,
					   .codes = { knows_nothing, keep_definition,
						      &definitions } };
	uint8_t published[MAX_PUBLISHED_BYTES];
	AUTO_BUFFER struct buffer text = {};
	struct python_stack stack;

	load_image(version, published);
	request.inner_tid = image.head.tid;
	request.runtime =
		(struct python_runtime){ .places = { image.head.state,
						     .code_type = image.head.code_type } };
	assert_true(python_layout_of(image.head.version,
				     cursor_over(published, sizeof(published), false),
				     &request.runtime.layout));
	assert_ok(python_read_remote_stack(NULL, &request, &stack));
	assert_false(stack.walked.is_cut);
	for (uint32_t i = 0; i < stack.walked.count; i++)
		vector_for_each(code, &definitions)
			if (code->code == stack.walked.frames[i].code)
				put_frame(&text, &stack.walked.frames[i], code);
	assert_string_equal(buffer_text(&text), frames);
	assert_true(stack.name_size);
	assert_text(stack.name.characters, stack.name_size - 1, stack.name.width, "zähler");
}

static void the_image_of_each_version(UNUSED void **state)
{
	static const char old[] = "größe:12| numbers:20| renamed:16| work:25| "
				  "run _bootstrap_inner _bootstrap ";
	static const char new[] = "Shelf.größe:12 numbers:20| renamed:16| work:25 "
				  "Thread.run Thread._bootstrap_inner Thread._bootstrap ";
	/* In these, Thread.run() calls its target through C. */
	static const char of_3_11[] = "Shelf.größe:12 numbers:20| renamed:16| work:25| "
				      "Thread.run Thread._bootstrap_inner Thread._bootstrap ";

	assert_image("3.8", old);
	assert_image("3.9", old);
	assert_image("3.10", old);
	assert_image("3.11", of_3_11);
	assert_image("3.12", new);
	assert_image("3.13", new);
	assert_image("3.13t", new);
	assert_image("3.14", new);
	assert_image("3.14t", new);
	assert_image("3.15", new);
}

static void layouts_that_are_unsure_are_refused(UNUSED void **state)
{
	uint64_t words[MAX_PUBLISHED_BYTES / sizeof(uint64_t)];
	struct cursor published = cursor_over(words, sizeof(words), false);
	struct python_layout layout;

	load_image("3.14", (uint8_t *)words);
	assert_true(python_layout_of(0x030e00c1, published, &layout));
	assert_false(python_layout_of(0x030e00b4, published, &layout));
	assert_false(python_layout_of(0x031000f0, published, &layout));
	assert_false(python_layout_of(0x030e00f0, cursor_over(words, 300, false), &layout));
	words[40] = OBJECT_COPY_SIZE; /* This is where a code object has its path. */
	assert_false(python_layout_of(0x030e00f0, published, &layout));
}

static void files_of_one_name_get_enough_of_their_folders(UNUSED void **state)
{
	static const char *const paths[][2] = {
		{ "/srv/shop/api/views.py", "shop/api/views.py" },
		{ "/srv/blog/api/views.py", "blog/api/views.py" },
		{ "/srv/wiki/views.py", "wiki/views.py" },
		{ "views.py", "views.py" },
		{ "/srv/wiki/previews.py", "previews.py" },
	};
	AUTO(script_names_deinit) struct script_names names = {};
	struct string *strings[ARRAY_SIZE(paths)];
	struct string_pool pool = {};
	const char *name;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		assert_ok(string_intern(&pool, paths[i][0], &strings[i]));
		assert_ok(script_name_of(&names, strings[i], &name));
	}
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		assert_ok(script_name_of(&names, strings[i], &name));
		assert_string_equal(name, paths[i][1]);
		string_release(strings[i]);
	}
	string_pool_deinit(&pool);
}

static void a_function_is_known_in_its_source(UNUSED void **state)
{
	char *texts[] = { "class Cart:",
			  "    @cached(",
			  "        size=1)",
			  "    async def total(self):",
			  "        # None.",
			  "        return 0",
			  "",
			  "def totals(): pass" };
	const text_vector lines = { .items = texts, .count = ARRAY_SIZE(texts) };

	assert_true(script_begins_at(&lines, 1, "Cart"));
	assert_true(script_begins_at(&lines, 2, "Cart.total"));
	assert_true(script_begins_at(&lines, 6, "Cart.total.<locals>.<lambda>"));
	assert_false(script_begins_at(&lines, 3, "Cart.total"));
	assert_false(script_begins_at(&lines, 8, "total"));
	assert_false(script_begins_at(&lines, 9, "<lambda>"));
	for (uint32_t number = 0; number < 10; number++)
		assert_int_equal(script_has_code_at(&lines, number), 0x15e >> number & 1);
}

static void a_version_tells_of_some_kernels_that_they_cannot_deadlock(UNUSED void **state)
{
	assert_false(usercopy_is_mended_by_version("5.15.0-91-generic", "#101-Ubuntu"));
	assert_false(usercopy_is_mended_by_version("6.2.300", "#1"));
	assert_false(usercopy_is_mended_by_version("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1"));
	assert_true(usercopy_is_mended_by_version("6.1.0-40-arm64", "#1 SMP Debian 6.1.153-1"));
	assert_true(usercopy_is_mended_by_version("6.4.0", "#1"));
	assert_true(usercopy_is_mended_by_version("7.0", "#1"));
}

static struct usercopy_symbols symbols_with(char type, const char *last)
{
	struct path lines[] = { path_format("ffffffff81000100 T nmi_uaccess_okay"),
				path_format("ffffffff81000200 T copy_from_user_nofault"),
				path_format("ffffffff81000300 %c find_vmap_area", type),
				path_format("ffffffff81000400 T %s", last) };
	struct usercopy_symbols symbols = {};
	bool stop;

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_ok(usercopy_note_symbol(&symbols, lines[i].text, &stop));
	return symbols;
}

static void symbols_and_code_tell_of_the_others(UNUSED void **state)
{
	static const uint8_t mended[] = { 0x55, 0xe8, 0xfa, 0xfe, 0xff, 0xff };
	struct usercopy_symbols apart = symbols_with('t', "_etext"),
				joined = symbols_with('T', "_etext");
	struct usercopy_symbols cut = symbols_with('t', "other");

	assert_true(usercopy_lacks_fault("5.15.0-134-generic", &apart));
	assert_false(usercopy_lacks_fault("5.15.0-134-generic", &cut));
	assert_false(usercopy_lacks_fault("5.14.0-427.el9.x86_64", &joined));
	assert_false(usercopy_lacks_fault("6.2.0", &apart));
	assert_true(usercopy_is_mended_in(cursor_over(mended, sizeof(mended), false), &joined));
	assert_false(
		usercopy_is_mended_in(cursor_over(mended + 1, sizeof(mended) - 1, false), &joined));
}

static void the_mending_is_found_in_the_running_kernel(UNUSED void **state)
{
	struct utsname kernel;
	struct bpf *bpf;

	uname(&kernel);
	need(!strcmp(kernel.machine, "x86_64") &&
		     usercopy_is_mended_by_version(kernel.release, kernel.version) &&
		     shell("grep -q '^f.* T nmi_uaccess_okay' /proc/kallsyms"),
	     "a mended x86-64 kernel that shows its addresses");

	struct error *refusal = bpf_open(1, &bpf);
	bool has_bpf = !refusal;

	error_free(refusal);
	need(has_bpf, "BPF");
	bpf->ops->close(bpf);
	assert_true(bpf_reads_users_safely("5.14.0-427.el9.x86_64", "#1"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_format_of_line_table),
		cmocka_unit_test(texts_of_each_width_become_utf_8),
		cmocka_unit_test(the_image_of_each_version),
		cmocka_unit_test(layouts_that_are_unsure_are_refused),
		cmocka_unit_test(files_of_one_name_get_enough_of_their_folders),
		cmocka_unit_test(a_function_is_known_in_its_source),
		cmocka_unit_test(a_version_tells_of_some_kernels_that_they_cannot_deadlock),
		cmocka_unit_test(symbols_and_code_tell_of_the_others),
		cmocka_unit_test(the_mending_is_found_in_the_running_kernel),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
