/* Parses the input as a perf map in two pieces, and looks up each entry that it gives. */
#include "symbols/code_map.h"
#include "symbols/jit/jit_formats.h"

static struct error *add_and_find(void *context, const struct jit_code *code)
{
	struct code_map *map = context;
	struct code_entry entry = { .start = code->start, .size = code->size, .latest = 1 };

	TRY(code_map_add(map, entry, code->name, code->name_length));

	uint32_t version = code_map_version_at(map, code->start + code->size - 1, 1);

	if (code_map_entry(map, version) != vector_last(&map->entries))
		abort();
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(code_map_deinit) struct code_map map = {};
	struct perf_map_parser parser = {};

	if (failed(perf_map_parse(&parser, cursor_over(data, size / 2, false), false, add_and_find,
				  &map)))
		return 0;

	struct cursor rest = cursor_over(data, size, false);

	cursor_take(&rest, parser.offset);
	if (!failed(perf_map_parse(&parser, rest, true, add_and_find, &map)) &&
	    parser.offset != size)
		abort();
	return 0;
}
