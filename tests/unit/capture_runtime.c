/*
 * capture_runtime TID PATTERN >IMAGE: stops a thread again and again, until its frames match the
 * glob. See runtime_image.h.
 */
#include <fnmatch.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <zstd.h>

#include "base/file.h"
#include "host/tasks.h"
#include "runtime_image.h"

#define MAX_TRIES 5000
#define COMPRESSION_LEVEL 19

static void keep_block(int32_t pid, uint64_t address)
{
	size_t at = PARTITION_POINT(i, image.count, image.blocks[i].address < address);
	struct image_block block = { address, {} };

	if (image_byte_at(address) || image.count == MAX_IMAGE_BLOCKS ||
	    !task_read_memory(pid, address, block.bytes, sizeof(block.bytes)))
		return;
	memmove(image.blocks + at + 1, image.blocks + at, (image.count++ - at) * sizeof(block));
	image.blocks[at] = block;
}

static bool read_and_keep(const struct remote_source *source, uint64_t address, void *to,
			  size_t size)
{
	for (uint64_t at = address - address % REMOTE_BLOCK_SIZE; at < address + size;
	     at += REMOTE_BLOCK_SIZE)
		keep_block(source->pid, at);
	return image_source().read(source, address, to, size);
}

static void add_range(struct v8_range range)
{
	for (size_t i = 0; i < MAX_IMAGE_RANGES; i++) {
		if (!image.head.ranges[i].end) {
			image.head.ranges[i] = range;
			return;
		}
	}
}

static void note_v8(int fd, const struct mmap_record *mapping)
{
	struct v8_file file = {};

	v8_inspect(fd, &file);
	if (file.support != V8_KNOWN)
		return;

	uint64_t from = MAX(mapping->offset, file.builtins.start);
	uint64_t to = MIN(mapping->offset + mapping->length, file.builtins.end);
	uint64_t base = mapping->start - mapping->offset;

	image.head.kind = IMAGE_OF_NODE;
	image.head.v8 = file;
	if (from < to)
		add_range((struct v8_range){ base + from, base + to, from });
}

static void note_interpreter(int fd, uint64_t base, const struct runtime_ops *runtime,
			     enum image_kind kind)
{
	struct script_file file = {};

	script_inspect(script_ops_of(runtime), fd, &file);
	if (file.support != INTERPRETER_KNOWN)
		return;
	image.head.kind = kind;
	image.head.script_version = file.version;
	image.head.places = file.layout.places;
	interpreter_place(&image.head.places, base);
}

static struct error *note_mapping(UNUSED void *context, char *line, UNUSED bool *stop)
{
	struct mmap_record mapping;
	struct jvm_file jvm = {};

	if (!parse_maps_line(line, &mapping) || !mapping.executable)
		return NULL;

	AUTO_CLOSE int fd = open_regular(mapping.path);
	uint64_t base = mapping.start - mapping.offset;

	if (fd < 0)
		add_range((struct v8_range){ .start = mapping.start,
					     .end = mapping.start + mapping.length });
	jvm_inspect(fd, &jvm);
	for (size_t i = 0; jvm.support == JVM_KNOWN && i < JVM_EXPORTS; i++)
		image.head.jvm_exports[i] = base + jvm.exports[i];
	note_v8(fd, &mapping);
	note_interpreter(fd, base, &ruby_runtime, IMAGE_OF_RUBY);
	note_interpreter(fd, base, &php_runtime, IMAGE_OF_PHP);
	return NULL;
}

static bool take_registers(int32_t tid)
{
#ifdef __x86_64__
	struct user_regs_struct all;

	if (ptrace(PTRACE_INTERRUPT, tid, 0, 0) || waitpid(tid, NULL, __WALL) != tid ||
	    ptrace(PTRACE_GETREGS, tid, 0, &all))
		return false;

	const uint64_t registers[] = { all.rax, all.rdx, all.rcx, all.rbx, all.rsi, all.rdi,
				       all.rbp, all.rsp, all.r8,  all.r9,  all.r10, all.r11,
				       all.r12, all.r13, all.r14, all.r15, all.rip };

	memcpy(image.head.registers, registers, sizeof(registers));
	image.head.thread_pointer = all.fs_base;
	return true;
#else
	return !tid;
#endif
}

static int write_image(void)
{
	size_t size = sizeof(image.head) + image.count * sizeof(*image.blocks);
	AUTO_FREE void *packed = malloc(size);

	size = packed ? ZSTD_compress(packed, size, &image, size, COMPRESSION_LEVEL) : 0;
	return ZSTD_isError(size) || fwrite(packed, size, 1, stdout) != 1;
}

int main(int count, char **words)
{
	if (count != 3 || !elf_version(EV_CURRENT))
		return 2;

	int32_t tid = image.head.tid = (int32_t)strtol(words[1], NULL, 10);
	AUTO_CLOSE int maps = open_regular(path_format("/proc/%d/maps", tid).text);

	if (failed(read_lines(maps, "maps", note_mapping, NULL)) || ptrace(PTRACE_SEIZE, tid, 0, 0))
		return 1;
	for (int tries = 0; tries < MAX_TRIES && take_registers(tid); tries++) {
		AUTO_BUFFER struct buffer frames = {};

		image.count = 0;
		if (image.head.kind < IMAGE_OF_RUBY)
			task_read_memory(tid, image.head.registers[RSP], image.head.stack,
					 IMAGE_STACK_SIZE);
		image_walk((struct remote_source){ .read = read_and_keep, .pid = tid }, &frames);
		if (!fnmatch(words[2], buffer_text(&frames), 0)) {
			fprintf(stderr, "%s\n", buffer_text(&frames));
			return write_image();
		}
		ptrace(PTRACE_CONT, tid, 0, 0);
		usleep(1000);
	}
	return 1;
}
