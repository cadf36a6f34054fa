#include "code_fixture.h"

#include "symbols/elf/code_layout.h"
#include "testing.h"

void code_fixture_init(struct code_fixture *fixture, bool live)
{
	*fixture = (struct code_fixture){};
	assert_ok(workers_new(&fixture->workers));

	struct binaries_config config = { .strings = &fixture->strings,
					  .workers = fixture->workers,
					  .host = THIS_HOST,
					  .recording = &fixture->recording,
					  .live = live };

	assert_ok(binaries_new(&config, &fixture->binaries));
}

void code_fixture_settle(struct code_fixture *fixture)
{
	while (workers_wait(fixture->workers, true))
		continue;
}

void code_fixture_deinit(struct code_fixture *fixture)
{
	vector_for_each(binary, &fixture->used)
		binary_unuse(*binary);
	vector_free(&fixture->used);
	workers_free(fixture->workers);
	binaries_free(fixture->binaries);
	assert_int_equal(fixture->strings.count, 0);
	string_pool_deinit(&fixture->strings);
}

struct binary *code_fixture_use(struct code_fixture *fixture,
				const struct binary_identity *identity)
{
	struct binary *binary;

	assert_ok(binaries_get(fixture->binaries, identity, &binary));
	binary_use(binary, &(struct mapped_by){});
	binary_release(binary);
	assert_ok(vector_push(&fixture->used, binary));
	return binary;
}

struct build_id build_id_at(const char *path)
{
	AUTO_CLOSE int fd = open_regular(path);

	return build_id_of_file(fd);
}

struct binary *code_fixture_file(struct code_fixture *fixture, const char *path)
{
	struct path real;

	assert_non_null(realpath(path, real.text));
	return code_fixture_use(fixture,
				&(struct binary_identity){ .kind = BINARY_FILE,
							   .path = real.text,
							   .build_id = build_id_at(path) });
}

const struct function *code_fixture_function(struct code_fixture *fixture, struct binary *binary,
					     uint64_t offset)
{
	const struct function *function;

	do
		assert_ok(binary_function_at(binary, offset, 0, false, &function));
	while (function->kind == FUNCTION_PENDING && workers_wait(fixture->workers, true));
	return function;
}

uint64_t offset_of_symbol(const char *path, const char *name)
{
	AUTO_CLOSE int fd = open_regular(path);
	AUTO_ELF Elf *elf = elf_reader_open(fd);
	AUTO(code_layout_deinit) struct code_layout layout = {};

	assert_ok(code_layout_read(&layout, elf));
	assert_true(code_layout_anchor(&layout, elf, path_format("[]%s", name).text));

	const struct code_segment *segment = code_layout_segment(&layout, layout.origin);

	assert_non_null(segment);
	return layout.origin - segment->address + segment->file_offset;
}

void need_program(const char *program)
{
	if (!shell("command -v %s >/dev/null", program)) {
		print_message("%s is not installed\n", program);
		skip();
	}
}
