/* The two collectors that decide which processes get copies of their stacks. */
#pragma once

#include "collect/collector.h"

/* A single odd stack is no reason to attach to a process, or to copy more of it. */
#define ENOUGH_CUT_STACKS 3
/* What is known of a process is forgotten when it has had no sample for this long. */
#define COPY_STATE_LIFE (10 * SECOND)
#define COPY_REVIEW_INTERVAL (50 * MILLISECOND)

/*
 * With BPF, a process has copies from its start, loses them once frame pointers have given whole
 * stacks for a while, and gets them back at the first stack that needed one.
 */
extern const struct collector_ops bpf_copies_collector;
/* Without BPF, a process gets a second sampler once its stacks have needed copies. */
extern const struct collector_ops second_sampler_collector;

/* The user wants copies for this process, whatever they cost. This works in any mode. */
MUST_CHECK struct error *stack_copies_pin(struct collectors *all, int32_t pid);
MUST_CHECK struct error *second_sampler_pin(struct collector *collector,
					    const struct process *process);

/* Gives the size that follows @bytes, for a process whose stacks have not fitted. */
static inline uint32_t larger_copy(uint32_t bytes)
{
	return bytes < 32 * KIB ? 32 * KIB : LARGEST_COPY;
}
