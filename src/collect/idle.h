/*
 * Tells the work that an idle CPU does, in interrupts and softirqs, from mere idling. The kernel
 * gives both to the idle task, so only the names of the functions can tell.
 */
#pragma once

#include "machine/machine.h"

struct idle_filter {
	struct machine *machine;
	struct binary *kernel; /* in use, so that its names stay */
	/* This is of the last chain that was surely idling. Most are the same. */
	uint64_t idling_hash;
	struct map roles; /* by address */
};

static inline struct idle_filter idle_filter_of(struct machine *machine)
{
	return (struct idle_filter){ .machine = machine };
}

void idle_filter_deinit(struct idle_filter *filter);
/* For a sample of the idle task. Until the kernel's names have loaded, nothing is work. */
MUST_CHECK struct error *idle_sample_is_work(struct idle_filter *filter,
					     const struct record *record, bool *is_work);
