/* Any bytes as an interpreter's line table or text, as the offsets that it publishes, and as its
 * memory. */
#include "base/text.h"
#include "runtime/python/code.h"
#include "runtime/python/layouts.h"
#include "runtime/python/thread_name.h"

struct memory {
	struct python_walk walk;
	struct cursor bytes;
};

/* Addresses wrap around, so that most words lead somewhere and cycles are common. */
static bool python_read(struct python_walk *walk, void *to, __u32 size, __u64 address)
{
	struct cursor bytes = CONTAINER_OF(walk, struct memory, walk)->bytes;

	cursor_take(&bytes, address % (bytes.left + 1));
	cursor_copy(&bytes, to, size);
	return !bytes.overrun;
}

static void define_code(struct python_walk *walk, __u64 id)
{
	struct code_definition definition;

	python_define(walk, id, &definition);
	python_define_piece(walk, id % 3, &definition);
	if (definition.name_size > MAX_CODE_NAME || definition.line_table_size > LINE_TABLE_PIECE)
		abort();
}

static void walk_memory(struct memory *memory)
{
	struct python_walk *walk = &memory->walk;
	struct walked_frame frames[MAX_WALKED_FRAMES];
	struct python_thread_name name;

	walk->threads_left = MAX_WALKED_FRAMES;
	python_begin(walk);
	for (int steps = 0; python_step(walk, frames); steps++) {
		if (walk->count > MAX_WALKED_FRAMES || steps > MAX_WALKED_FRAMES + MAX_FRAME_STEPS)
			abort();
		if (walk->met_code)
			define_code(walk, walk->met_code);
	}
	if (python_begin_name(walk) && python_try_name(walk, &name) > sizeof(name))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor bytes = cursor_over(data, size, false);
	uint8_t choice = cursor_u8(&bytes);
	unsigned minor = OLDEST_PYTHON + choice % (NEWEST_PYTHON - OLDEST_PYTHON + 1);
	struct memory memory = { .bytes = bytes };
	AUTO_BUFFER struct buffer text = {};

	python_line_at(bytes, minor, INT32_MAX - choice, UINT32_MAX);
	python_line_at(bytes, minor, -choice, choice);
	text_from_units(&text, bytes, choice % 8);
	if (!text.failed && strlen(text.data) >= text.size)
		abort();
	if (python_layout_of(3 << 24 | minor << 16 | 0xf0, bytes, &memory.walk.runtime.layout))
		walk_memory(&memory);
	return 0;
}
