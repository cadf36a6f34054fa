/*
 * Which probes are in which processes. Every group is placed in every process, since a probe costs
 * nothing where its file is not mapped, and is then in place if the file is mapped later.
 * All of this is for the guard's thread.
 */
#pragma once

#include "collect/probes/cost.h"

/* Ends are placed before beginnings, so that nothing begins whose end would be missed. */
enum probe_stage { STAGE_TRIAL, STAGE_ENDS, STAGE_BEGINNINGS, PROBE_STAGES };

#define STAGE(stage) (1u << (stage))

/* The probes of one file, which it owns. */
struct probe_group {
	int file;
	bool is_optional; /* The others go on if the kernel refuses these. */
	probe_points stages[PROBE_STAGES];
};

struct probed_process {
	int32_t pid; /* It is 0 in a free slot. */
	clockid_t cpu_clock;
	VECTOR(struct probe_link *) links[PROBE_STAGES]; /* by group; NULL where there is none */
	struct probe_counts counted;			 /* so many until @read_at */
	uint64_t read_at, cpu_time;
	struct probe_use latest; /* This is between the last two readings. */
	struct probe_use use;	 /* This is since the guard last cleared it. */
	struct recent_use recent;
};

struct placement {
	struct probes *probes;
	struct hit_costs costs;
	VECTOR(struct probe_group) groups;
	struct probed_process processes[MAX_PROBED_PROCESSES]; /* by their slots of the counts */
	size_t process_count;
	bool has_left_some_out;
	bool needs_sweep; /* One of those may have inherited breakpoints. */
};

#define for_each_probed(process, placement)                                                        \
	for (struct probed_process *process = (placement)->processes;                              \
	     process < (placement)->processes + MAX_PROBED_PROCESSES; process++)                   \
		if (process->pid)

void probe_group_deinit(struct probe_group *group);
/* Removes all probes, and frees the groups. */
void placement_deinit(struct placement *placement);

/* It passes over a process that it has, or that has gone. */
void placement_add_process(struct placement *placement, int32_t pid, uint64_t now);
/* Removes the probes that are not of @stages from one process, ahead of the others. */
void placement_relieve(struct placement *placement, struct probed_process *process,
		       unsigned stages);
/* Places the probes of @stages that are missing, and removes all others. */
MUST_CHECK struct error *placement_apply(struct placement *placement, unsigned stages);
/*
 * Adds to each process's use what it has done since the last call, and forgets those that have
 * gone. Gives one that pays more than @budget, or NULL.
 */
struct probed_process *placement_read(struct placement *placement, double budget, uint64_t now);
void placement_clear_use(struct placement *placement);
/* Forgets all that the processes have done until @now. */
void placement_begin_use(struct placement *placement, uint64_t now);
