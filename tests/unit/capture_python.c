/* capture_python PID TID >IMAGE: see python_image.h. */
#include <stdio.h>

#include "base/file.h"
#include "base/map.h"
#include "host/tasks.h"
#include "python_image.h"
#include "runtime/python/interpreter.h"
#include "runtime/python/layouts.h"
#include "runtime/python/outside.h"

static struct map written;

/* It keeps a block more on either side, so that a small change of the walk needs no new image. */
static bool read_and_keep(const struct remote_source *memory, uint64_t address, void *to,
			  size_t size)
{
	struct image_block block = { address - address % IMAGE_BLOCK_SIZE - IMAGE_BLOCK_SIZE, {} };

	for (; block.address < address + size + IMAGE_BLOCK_SIZE;
	     block.address += IMAGE_BLOCK_SIZE) {
		if (map_get(&written, block.address) ||
		    !task_read_memory(memory->pid, block.address, block.bytes, IMAGE_BLOCK_SIZE))
			continue;
		if (map_set(&written, block.address, true) ||
		    fwrite(&block, sizeof(block), 1, stdout) != 1)
			exit(1);
	}
	return task_read_memory(memory->pid, address, to, size) == size;
}

static struct error *find_interpreter(void *result, char *line, bool *stop)
{
	struct python_interpreter *python = result;
	struct mmap_record mapping;

	if (!parse_maps_line(line, &mapping) || !mapping.executable)
		return NULL;

	AUTO_CLOSE int fd = open_regular(mapping.path);

	python_inspect(fd, python);
	*stop = python->support == PYTHON_KNOWN;
	interpreter_place(&python->runtime.places, *stop ? mapping.start - mapping.offset : 0);
	return NULL;
}

static bool knows_nothing(UNUSED void *context, UNUSED uint64_t code)
{
	return false;
}

static struct error *discard(UNUSED void *context, UNUSED const struct code_definition *definition)
{
	return NULL;
}

int main(int count, char **words)
{
	struct python_interpreter python = {};
	uint8_t published[MAX_PUBLISHED_BYTES];
	struct python_stack stack;

	if (count != 3 || !elf_version(EV_CURRENT))
		return 2;

	AUTO_CLOSE int maps = open_regular(path_format("/proc/%s/maps", words[1]).text);

	if (read_lines(maps, "maps", find_interpreter, &python) || python.support != PYTHON_KNOWN)
		return 1;

	struct outside_request request = {
		.memory = { .read = read_and_keep, .pid = (int32_t)strtol(words[1], NULL, 10) },
		.inner_tid = (int32_t)strtol(words[2], NULL, 10),
		.runtime = python.runtime,
		.wants_name = true,
		.codes = { .is_known = knows_nothing, .define = discard },
	};
	struct image_head head = { python.version, request.inner_tid, python.runtime.places.state,
				   python.runtime.places.code_type };
	uint64_t state = head.state.address;

	return fwrite(&head, sizeof(head), 1, stdout) != 1 ||
	       (head.state.is_slot &&
		!read_and_keep(&request.memory, state, &state, sizeof(state))) ||
	       !read_and_keep(&request.memory, state, published, sizeof(published)) ||
	       python_read_remote_stack(NULL, &request, &stack) || !stack.walked.count;
}
