#include "runtime_image.h"

#include <zstd.h>

#include "base/file.h"
#include "base/text.h"

#define MAX_PACKED_SIZE MIB

struct memory_image image;

static void require(bool condition)
{
	if (!condition)
		abort();
}

void image_load(const char *fixtures, const char *name)
{
	AUTO_CLOSE int fd = open_regular(path_format("%s/runtimes/%s", fixtures, name).text);
	AUTO_FREE void *packed = malloc(MAX_PACKED_SIZE);
	ssize_t packed_size = packed ? read(fd, packed, MAX_PACKED_SIZE) : -1;

	require(packed_size > 0);

	size_t size =
		ZSTD_decompress(&image, offsetof(struct memory_image, count), packed, packed_size);

	require(!ZSTD_isError(size) && size > sizeof(image.head) &&
		(size - sizeof(image.head)) % sizeof(*image.blocks) == 0);
	image.count = (size - sizeof(image.head)) / sizeof(*image.blocks);
	image.failure = 0;
}

uint8_t *image_byte_at(uint64_t address)
{
	size_t after = PARTITION_POINT(i, image.count, image.blocks[i].address <= address);
	uint64_t offset = after ? address - image.blocks[after - 1].address : UINT64_MAX;

	return offset < REMOTE_BLOCK_SIZE ? &image.blocks[after - 1].bytes[offset] : NULL;
}

static bool read_image(UNUSED const struct remote_source *source, uint64_t address, void *to,
		       size_t size)
{
	image.reads++;
	errno = image.failure ? image.failure : EFAULT;
	for (size_t done = 0, length; done < size; done += length) {
		const uint8_t *bytes = image_byte_at(address + done);

		length = MIN(size - done, REMOTE_BLOCK_SIZE - (address + done) % REMOTE_BLOCK_SIZE);
		if (!bytes || image.failure)
			return false;
		memcpy((uint8_t *)to + done, bytes, length);
	}
	return true;
}

static bool read_pieces(const struct remote_source *source, const struct remote_piece *pieces,
			size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!read_image(source, pieces[i].address, pieces[i].to, pieces[i].size))
			return false;
	return true;
}

struct remote_source image_source(void)
{
	return (struct remote_source){ .read = read_image, .read_pieces = read_pieces };
}

struct jit_process *image_process(struct remote_source source)
{
	const struct image_head *head = &image.head;
	struct jit_process *process;

	require(!jit_process_new(head->kind == IMAGE_OF_JAVA ? &jvm_ops : &v8_ops, source,
				 &process));
	process->cache.now = SECOND;
	if (head->kind == IMAGE_OF_JAVA) {
		memcpy(jvm_of(process)->exports, head->jvm_exports, sizeof(head->jvm_exports));
		return process;
	}
	v8_of(process)->file = head->v8;
	for (size_t i = 0; i < MAX_IMAGE_RANGES && head->ranges[i].end; i++)
		require(!vector_push(&v8_of(process)->ranges, head->ranges[i]));
	return process;
}

static void put_frame(struct buffer *frames, const char *name, const char *path, uint32_t line)
{
	buffer_printf(frames, "%s %s:%u;", name, base_name(path), line);
}

void image_step(struct jit_process *process, struct buffer *frames)
{
	struct jit_walk *walk = &process->walk;

	walk->start = (struct unwind_frame){ .exact = true,
					     .stack_start = image.head.registers[RSP],
					     .stack = cursor_over(image.head.stack,
								  IMAGE_STACK_SIZE, false) };
	for (unsigned number = 0; number <= RIP; number++)
		frame_set(&walk->start, number, image.head.registers[number]);
	process->cache.sampled_at = clock_now();
	jit_process_run(process, process->ops->walk);
	for (uint32_t i = 0; walk->count && i < walk->frames[walk->count - 1].shown_end; i++)
		put_frame(frames, walk->shown[i].function->name, walk->shown[i].function->path,
			  walk->shown[i].line);
	if (walk->result != STEP_CALLER)
		buffer_puts(frames, walk->result == STEP_NO_RULE ? "unread" : "cut");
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

static void put_walked(const struct script_ops *ops, struct buffer *frames,
		       const struct walked_frame *frame, const struct code_definition *code)
{
	AUTO_BUFFER struct buffer name = {};
	AUTO_BUFFER struct buffer path = {};

	ops->interpreter.format.name(code, &name, &path);
	put_frame(frames, buffer_text(&name), buffer_text(&path),
		  frame->position & ~LINE_OF_RUNNING_CODE);
}

static void walk_scripts(struct remote_source source, struct buffer *frames)
{
	const struct image_head *head = &image.head;
	const struct script_ops *ops =
		script_ops_of(head->kind == IMAGE_OF_RUBY ? &ruby_runtime : &php_runtime);
	AUTO_VECTOR definition_vector definitions = {};
	struct script_reading reading;
	const struct walked_stack *stack = &reading.outside.stack;

	script_reading_init(&reading, ops, source);
	reading.walk = (struct script_walk){ .runtime.places = head->places,
					     .thread_pointer = head->thread_pointer,
					     .frame_register = head->registers[R14],
					     .opcode_register = head->registers[R15] };
	require(script_layout_of(ops, head->script_version, &reading.walk.runtime));
	require(!outside_read(NULL, &reading.outside,
			      &(struct code_sink){ knows_nothing, keep_definition, &definitions }));
	for (uint32_t i = 0; i < stack->count; i++)
		vector_for_each(code, &definitions)
			if (code->code == stack->frames[i].code)
				put_walked(ops, frames, &stack->frames[i], code);
	if (stack->is_cut || !stack->count)
		buffer_puts(frames, "cut");
}

void image_walk(struct remote_source source, struct buffer *frames)
{
	if (image.head.kind >= IMAGE_OF_RUBY) {
		walk_scripts(source, frames);
		return;
	}

	struct jit_process *process = image_process(source);

	image_step(process, frames);
	if (image.head.kind == IMAGE_OF_JAVA) {
		jvm_of(process)->inquiry.tid = image.head.tid;
		jit_process_run(process, jvm_read_thread_name);
		jit_process_run(process, jvm_read_last_frame);
		jit_process_run(process, jvm_read_monitor);
		buffer_printf(frames, " in %s", jvm_of(process)->inquiry.name);
	}
	jit_process_free(process);
}
