/*
 * The thread that places probes and watches what they cost. It is a thread of its own, so that
 * nothing that holds up the loop or the workers can keep an expensive probe in place.
 * The functions here are for one other thread, and none of them waits for the kernel.
 */
#pragma once

#include "base/units.h"
#include "collect/probes/placement.h"

#define BURST_LENGTH (20 * MILLISECOND)
#define BURSTS_REMEMBERED 16

enum guard_mode {
	GUARD_IDLES,
	GUARD_TRIES, /* It only counts entries for a moment, and then idles again. */
	GUARD_RUNS,
	GUARD_BURSTS,
	GUARD_HAS_ENDED,
};

/* Beginnings were watched during @beginnings, and ends a little longer. */
struct burst {
	struct time_range beginnings;
	uint64_t ends_until;
	uint64_t cycle; /* It stands for so much time, which is that since the burst before it. */
};

struct guard_status {
	enum guard_mode mode;
	bool is_settled; /* It has carried out all that it has been given. */
	bool has_tried, has_left_some_out;
	struct hit_costs costs;
	size_t processes;
	/* Both are expected after a trial, and measured later. The share is of whoever pays most.
	 */
	double calls_per_second, share;
	struct burst bursts[BURSTS_REMEMBERED]; /* the latest first */
	uint64_t ended_at;
	/* It has ended because process @payer paid too much, or else for this @failure. */
	int32_t payer;
	struct probe_use paid; /* The payer's last reading or last period, whichever was dearer. */
	struct sentence failure;
};

struct guard_config {
	struct probes *probes;
	double budget; /* A process may pay this share of its time. */
	bool may_burst;
};

struct guard;

MUST_CHECK struct error *guard_new(struct guard_config config, struct guard **guard);
/* Removes all probes. Returns false if the thread hangs in the kernel, and still has the programs.
 */
bool guard_free(struct guard *guard);

/* It takes over the group, even if it fails. */
MUST_CHECK struct error *guard_add_group(struct guard *guard, struct probe_group group);
/* The children of a process follow by themselves. */
MUST_CHECK struct error *guard_add_process(struct guard *guard, int32_t pid);
/* @mode is any but the last. Once it has ended, it stays so. */
void guard_set_mode(struct guard *guard, enum guard_mode mode);
struct guard_status guard_status(struct guard *guard);

/* Gives the burst in which ends were watched at @time, or NULL. */
const struct burst *guard_burst_at(const struct guard_status *status, uint64_t time);
