/*
 * What the runtimes have in common that keep their frames off the native stack. BPF walks those at
 * the moment of each sample. Where it cannot, and for a blocked thread, ptop does from outside.
 */
#pragma once

#include "runtime/interpreter/codes.h"
#include "runtime/interpreter/outside.h"
#include "runtime/runtime.h"
#include "symbols/elf/exports.h"

_Static_assert(MAX_WALKED_FRAMES <= MAX_RUNTIME_FRAMES, "a chain must have room for them");

struct interpreter_ops {
	/* Its BPF program has this name, and the event of its remote stacks begins with it. */
	const char *name;
	struct code_format format;
};

/* A runtime's own state for the session begins with this. */
struct interpreter {
	struct runtime runtime;
	struct known_codes codes;
};

/* These are an instance's numbers. The last is the interpreter's own. */
enum { HAS_ANSWERED, SILENT_SINCE, SILENT_SAMPLES, SEARCH_HINT };

static inline struct known_codes *codes_of(struct runtime *runtime)
{
	return &CONTAINER_OF(runtime, struct interpreter, runtime)->codes;
}

/*
 * The linker may copy a library's variable into the program that uses it. The library's own code
 * then finds it through a slot of its global offset table, and so must ptop.
 */
struct interpreter_variable interpreter_variable_at(Elf *elf, const struct elf_symtab *exports,
						    uint64_t address, uint64_t distance);

/* Takes in a file that has turned out to be an image. @layout is as its BPF program has it. */
void interpreter_add_file(struct runtime *runtime, uint64_t inode, uint64_t size,
			  const void *layout);
struct code_sink interpreter_code_sink(struct runtime *runtime);
/* Adds the items of a stack that was read from outside. */
void interpreter_add_stack(struct runtime_instance *instance, const struct walked_stack *stack,
			   struct buffer *items);
/* Tells the user if a process keeps running the code in @loop, and yet gives no frames. */
MUST_CHECK struct error *interpreter_check_sample(struct runtime_instance *instance,
						  const struct record *record,
						  struct code_span loop);

/* These are runtime operations. */
MUST_CHECK struct error *interpreter_poll(struct runtime *runtime, uint64_t now);
void interpreter_deinit(struct runtime *runtime);
