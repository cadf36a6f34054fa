/* Finds the processes that run CPython, and tells the BPF program where their interpreters are. */
#pragma once

#include "python/interpreter.h"
#include "python/outside.h"
#include "runtime/bpf_walker.h"
#include "session/python_codes.h"
#include "session/session.h"

struct known_interpreter {
	struct binary *binary; /* held */
	struct python_interpreter facts;
};

struct pythons {
	struct session *session;
	struct bpf_walker *walker; /* NULL unless BPF takes the stacks */
	VECTOR(struct known_interpreter) interpreters;
	struct map ordinary; /* the serials of binaries that are none */
	struct python_codes codes;
};

/* Examines the processes that the machine has so far. @walker may be NULL. */
MUST_CHECK struct error *pythons_new(struct session *session, struct bpf_walker *walker,
				     struct pythons **pythons);
/* Accepts NULL. */
void pythons_free(struct pythons *pythons);

/* Call it for a record about a task, after the machine has it. */
MUST_CHECK struct error *pythons_note_record(struct pythons *pythons, const struct record *record);
/* Call it before each sample. It also finds an interpreter that is part of another program. */
MUST_CHECK struct error *pythons_examine(struct pythons *pythons, struct process *process);
/* Call it after draining the rings, so that the code in their samples is known. */
MUST_CHECK struct error *pythons_poll(struct pythons *pythons, uint64_t now);

/* NULL unless @process runs a version whose frames can be read. */
const struct known_interpreter *python_of(const struct pythons *pythons,
					  const struct process *process);
/* Reads the frames that @thread has now. @stack_pointer may be 0. */
MUST_CHECK struct error *python_stack_of(struct pythons *pythons, struct thread *thread,
					 uint64_t stack_pointer, struct python_stack *stack);
