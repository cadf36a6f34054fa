/* Any bytes as an interpreter's line table or text, and as its memory. */
#include "base/text.h"
#include "runtime/python/code.h"
#include "runtime/python/interpreter.h"
#include "runtime/python/walk.h"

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
	struct python_definition definition;

	python_define(walk, id, &definition);
	if (definition.name_size > MAX_PYTHON_NAME || definition.line_table_size > MAX_LINE_TABLE)
		abort();
}

static void walk_memory(struct cursor bytes, const struct python_layout *layout)
{
	struct memory memory = { .walk.runtime.layout = *layout, .bytes = bytes };
	struct python_frame frames[MAX_PYTHON_FRAMES];

	python_begin(&memory.walk);
	for (int step = 0; step < MAX_PYTHON_STEPS && python_step(&memory.walk, frames); step++) {
		if (memory.walk.count > MAX_PYTHON_FRAMES)
			abort();
		if (memory.walk.met_code)
			define_code(&memory.walk, memory.walk.met_code);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor bytes = cursor_over(data, size, false);
	uint8_t choice = cursor_u8(&bytes);
	unsigned minor = 8 + choice % 7;
	AUTO_BUFFER struct buffer text = {};

	python_line_at(bytes, minor, INT32_MAX - choice, UINT32_MAX);
	python_line_at(bytes, minor, -choice, choice);
	python_text_decode(&text, bytes, choice % 8);
	if (!text.failed && strlen(text.data) >= text.size)
		abort();
	walk_memory(bytes, python_layout_of(minor, choice > 127) ?: python_layout_of(minor, false));
	return 0;
}
