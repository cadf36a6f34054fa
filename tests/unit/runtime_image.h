/*
 * What a walk has read of a process that ran the shop of tests/e2e/workloads, at one moment. A file
 * has a head and then blocks, and is compressed. `make runtime-images` makes one for each version.
 */
#pragma once

#include "runtime/hotspot/jvm.h"
#include "runtime/interpreter/script_runtime.h"
#include "runtime/v8/heap.h"

#define MAX_IMAGE_BLOCKS 4096
#define MAX_IMAGE_RANGES 32
#define IMAGE_STACK_SIZE 4096

enum image_kind { IMAGE_OF_JAVA, IMAGE_OF_NODE, IMAGE_OF_RUBY, IMAGE_OF_PHP };

struct image_head {
	uint32_t kind;
	int32_t tid;
	uint64_t registers[RIP + 1], thread_pointer;
	uint8_t stack[IMAGE_STACK_SIZE];

	uint64_t jvm_exports[JVM_EXPORTS];
	struct v8_file v8;
	struct v8_range ranges[MAX_IMAGE_RANGES]; /* The unused ones are empty. */
	uint32_t script_version;
	struct interpreter_places places;
};

struct image_block {
	uint64_t address;
	uint8_t bytes[REMOTE_BLOCK_SIZE];
};

struct memory_image {
	struct image_head head;
	struct image_block blocks[MAX_IMAGE_BLOCKS]; /* They are in the order of their addresses. */
	size_t count;
	int failure; /* Unless it is 0, each read fails with this errno value. */
	size_t reads;
};

/* There is one image at a time, and all the rest works on it. */
extern struct memory_image image;

/* Aborts if it cannot. */
void image_load(const char *fixtures, const char *name);
/* Gives NULL for an address that the image does not have. */
uint8_t *image_byte_at(uint64_t address);
struct remote_source image_source(void);

/* Gives the state of a JVM or a V8, whose first poll is at one second. */
struct jit_process *image_process(struct remote_source source);
/* These add "name file:line;" for each frame, innermost first, and a last word for any cut. */
void image_step(struct jit_process *process, struct buffer *frames);
void image_walk(struct remote_source source, struct buffer *frames);
