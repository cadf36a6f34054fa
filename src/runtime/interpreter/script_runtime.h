/*
 * All the runtime operations of an interpreter that is walked with a struct script_walk. Its own
 * folder has only to tell its file, walk it and name its code.
 */
#pragma once

#include "base/units.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/interpreter/walk.h"

enum script_support { SCRIPTS_UNREAD, NO_INTERPRETER, INTERPRETER_UNKNOWN, INTERPRETER_KNOWN };

struct script_file {
	enum script_support support;
	uint32_t version;  /* It is 0 for a kind of build that is not read. */
	struct label name; /* This is for the user, if it is not known. */
	struct script_layout layout;
	/* Native frames from one in this code outwards are callers of the innermost script frame.
	 */
	struct code_span loop;
	uint64_t inode, size;
};

struct script_version {
	uint32_t version;
	uint16_t fields[MAX_LAYOUT_FIELDS];
};

struct script_ops {
	struct interpreter_ops interpreter;
	const struct script_version *versions; /* They end with one that is 0. */
	const char *known_versions;
	/* Sets the version, name, places and loop, if it is the interpreter. It runs on a worker.
	 */
	bool (*describe)(int fd, Elf *elf, struct script_file *file);
	bool needs_thread_pointer;
	void (*begin)(struct script_walk *walk);
	bool (*step)(struct script_walk *walk, struct walked_frame *frames);
	bool (*define)(struct script_walk *walk, __u64 id, struct code_definition *to);
};

struct script_image {
	struct runtime_image image;
	struct script_file file;
};

static inline const struct script_ops *script_ops_of(const struct runtime_ops *ops)
{
	return CONTAINER_OF(ops->interpreter, struct script_ops, interpreter);
}

static inline const struct script_file *script_file_of(const struct runtime_image *image)
{
	return &CONTAINER_OF(image, struct script_image, image)->file;
}

/* Sets the fields of @layout, and returns false if the version is not known. */
bool script_layout_of(const struct script_ops *ops, uint32_t version, struct script_layout *layout);
/* Leaves @file as it is if @fd is not open. */
void script_inspect(const struct script_ops *ops, int fd, struct script_file *file);

/* A request to read one thread from outside. */
struct script_reading {
	struct outside_reading outside;
	const struct script_ops *ops;
	struct script_walk walk;
	int32_t tid; /* It is needed only while the walk has no thread pointer. */
};

/* Sets all but the thread and the walk's first fields. */
void script_reading_init(struct script_reading *reading, const struct script_ops *ops,
			 struct remote_source source);

MUST_CHECK struct error *script_detect(struct runtime_image *image, const struct mapped_by *where,
				       enum detection *verdict);
bool script_is_placed_by(const struct runtime_image *image, const struct mapping *mapping);
void script_attach(struct runtime *runtime, const struct process *process,
		   const struct runtime_instance *instance);
MUST_CHECK struct error *script_walk_thread(struct runtime_instance *instance,
					    struct thread *thread, struct blocked_at blocked,
					    struct buffer *items);
MUST_CHECK struct error *script_check_sample(struct runtime_instance *instance,
					     const struct record *record);
void script_amend(struct runtime_instance *instance, struct runtime_chain *chain);

/* These are the members of its struct runtime_ops, but for the language and is_likely(). */
#define SCRIPT_RUNTIME_OPS(script_ops)                                                             \
	.interpreter = &(script_ops).interpreter, .size = sizeof(struct interpreter),              \
	.image_size = sizeof(struct script_image), .needs_memory = true, .least_code = 2 * MIB,    \
	.detect = script_detect, .is_placed_by = script_is_placed_by, .attach = script_attach,     \
	.walk = script_walk_thread, .check_sample = script_check_sample, .amend = script_amend,    \
	.poll = interpreter_poll, .deinit = interpreter_deinit
