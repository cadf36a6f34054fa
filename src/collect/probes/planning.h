/* Has workers find the instructions to probe in the files that a process maps. */
#pragma once

#include "bpf/probes.h"
#include "machine/machine.h"
#include "probe/plan.h"

/* What to probe. For calls, it is the functions of @names, or else the one at @offset of @binary.
 */
struct probe_subject {
	enum probe_purpose purpose;
	text_vector names; /* Each is FUNCTION or OBJECT:FUNCTION. */
	struct binary *binary;
	uint64_t offset;
};

struct planned_file {
	int file;
	uint64_t device, inode;
	struct path path; /* as the process has it */
	struct probe_plan plan;
	uint64_t found_names; /* It has a bit for each of the subject's names that the file has. */
	struct error *refusal;
	bool is_return_site;
};

struct plan_job;

/* Fill in the first four, and zero the rest. */
struct planner {
	const struct probe_subject *subject;
	struct machine *machine;
	struct workers *workers;
	/* It is called on the owner's thread, and may take the file by setting that to -1. */
	void (*take)(struct planner *planner, struct planned_file *planned);

	VECTOR(struct plan_job *) jobs;
	struct map
		seen; /* These are hashes of the files and the return sites that have had a job. */
	size_t return_sites;
};

/* The results that are still to come are dropped. */
void planner_deinit(struct planner *planner);

/* Plans for each file of the process that has not been seen yet. */
MUST_CHECK struct error *planner_survey(struct planner *planner, int32_t pid);
/* Plans for the program that a process is about to run. */
MUST_CHECK struct error *planner_add_program(struct planner *planner, const char *path);
/* Plans a probe at a return address, unless that is in no file or has been seen. */
MUST_CHECK struct error *planner_add_return_site(struct planner *planner,
						 const struct process *process, uint64_t address);
