/*
 * What HotSpot and V8 have in common: their frames lie on the native stack, so a sample's copy has
 * them, and only the names of the code are read from the process, a poll later.
 */
#pragma once

#include "runtime/jit/walk.h"

/* A runtime's own state for one process begins with this. */
struct jit_process {
	const struct jit_ops *ops;
	int32_t pid;
	uint64_t serial, executed, used_at;
	struct remote memory;
	struct jit_cache cache;
	struct jit_walk walk;
	uint8_t *stack; /* A worker gets its own copy of the sample's stack here. */
};

struct jit_ops {
	size_t size; /* The state of a process has this size, and is zeroed. */
	void (*walk)(struct jit_process *process);
	void (*deinit)(struct jit_process *process);
};

/* A runtime's own state for the session begins with this. */
struct jit_runtime {
	struct runtime runtime;
	struct map processes; /* These are found by their serials. */
	uint64_t polled_at;
};

/* Gives the state of a process, which lasts until the next poll. It is NULL if there are too many.
 */
MUST_CHECK struct error *jit_process_of(struct runtime *runtime, const struct jit_ops *ops,
					const struct process *process, struct jit_process **result);
/* For a test or a tool: the state of a process that no runtime knows. */
MUST_CHECK struct error *jit_process_new(const struct jit_ops *ops, struct remote_source source,
					 struct jit_process **result);
/* Accepts NULL. */
void jit_process_free(struct jit_process *process);
/* Runs @run here and now, with all the reads that one piece of work may make. */
void jit_process_run(struct jit_process *process, void (*run)(struct jit_process *process));

/*
 * Runs @run with what is cached, and again on a worker if it has tried to read. It must use nothing
 * but *@process. If the memory does not answer, the worker keeps that, and it is set to NULL.
 */
MUST_CHECK struct error *jit_call(struct runtime *runtime, struct jit_process **process,
				  void (*run)(struct jit_process *process));
/* Walks a run of frames, and hands them to the unwinder. *@process is as for jit_call(). */
MUST_CHECK struct error *jit_step(struct runtime_instance *instance, struct jit_process **process,
				  const struct runtime_step *step, enum step_result *result);

/* These are runtime operations. */
void jit_amend(struct runtime_instance *instance, struct runtime_chain *chain);
MUST_CHECK struct error *jit_poll(struct runtime *runtime, uint64_t now);
void jit_deinit(struct runtime *runtime);
