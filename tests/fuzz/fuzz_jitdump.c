/* Parses the input as a jitdump in two pieces. */
#include "symbols/code_map.h"
#include "symbols/jit/jit_formats.h"

static struct error *add(void *context, const struct jit_code *code)
{
	struct code_entry entry = { .start = code->start,
				    .size = code->size,
				    .earliest = code->time,
				    .latest = code->time };

	if (!code->size || code->name_length > MAX_JIT_NAME)
		abort();
	code_map_first_version(context, code->moved_from);
	return code_map_add(context, entry, code->name, code->name_length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(code_map_deinit) struct code_map map = {};
	struct jitdump_parser parser = {};
	struct cursor rest = cursor_over(data, size, false);

	error_free(jitdump_parse(&parser, cursor_over(data, size / 2, false), add, &map));
	cursor_take(&rest, parser.offset);
	error_free(jitdump_parse(&parser, rest, add, &map));
	return 0;
}
