#include "collect/probes/placement.h"

#include "base/thread.h"

/* The clock of a process with many threads is slow to read, so that of a quiet one seldom is. */
#define QUIET_READ_INTERVAL (100 * MILLISECOND)

void probe_group_deinit(struct probe_group *group)
{
	close_in_background(TAKE_FD(group->file));
	for (enum probe_stage stage = 0; stage < PROBE_STAGES; stage++)
		vector_free(&group->stages[stage]);
}

static void remove_stage(struct placement *placement, struct probed_process *process,
			 enum probe_stage stage)
{
	vector_for_each(link, &process->links[stage])
		if (*link)
			placement->probes->ops->detach(placement->probes, *link);
	vector_free(&process->links[stage]);
}

static void remove_process(struct placement *placement, struct probed_process *process)
{
	for (enum probe_stage stage = PROBE_STAGES; stage--;)
		remove_stage(placement, process, stage);
	placement->probes->ops->watch_forks(placement->probes, process->pid, false);
	placement->process_count--;
	process->pid = 0;
}

void placement_deinit(struct placement *placement)
{
	for_each_probed(process, placement)
		remove_process(placement, process);
	vector_for_each(group, &placement->groups)
		probe_group_deinit(group);
	vector_free(&placement->groups);
}

static struct probe_counts counts_of(const struct placement *placement,
				     const struct probed_process *process)
{
	const volatile struct probe_counts *shared =
		&placement->probes->counts[process - placement->processes];

	return (struct probe_counts){ .emulated = shared->emulated,
				      .stepped = shared->stepped,
				      .calls = shared->calls };
}

/* Gives false if the process has gone. */
static bool read_cpu_time(clockid_t clock, uint64_t *time)
{
	struct timespec value;

	if (clock_gettime(clock, &value))
		return false;
	*time = value.tv_sec * SECOND + value.tv_nsec;
	return true;
}

void placement_add_process(struct placement *placement, int32_t pid, uint64_t now)
{
	struct probed_process new = { .pid = pid, .read_at = now }, *slot = placement->processes;

	for_each_probed(process, placement)
		if (process->pid == pid)
			return;
	if (clock_getcpuclockid(pid, &new.cpu_clock) ||
	    !read_cpu_time(new.cpu_clock, &new.cpu_time))
		return;
	if (placement->process_count == MAX_PROBED_PROCESSES) {
		placement->has_left_some_out = placement->needs_sweep = true;
		return;
	}
	while (slot->pid)
		slot++;
	new.counted = counts_of(placement, slot);
	*slot = new;
	placement->process_count++;
	placement->probes->ops->watch_forks(placement->probes, pid, true);
}

static struct error *place_stage(struct placement *placement, struct probed_process *process,
				 enum probe_stage stage, uint16_t slot)
{
	struct probes *probes = placement->probes;
	__auto_type links = &process->links[stage];

	TRY(vector_reserve(links, placement->groups.count));
	while (links->count < placement->groups.count) {
		const struct probe_group *group = &placement->groups.items[links->count];
		struct probe_link **link = &links->items[links->count++];

		*link = NULL;
		if (!group->stages[stage].count)
			continue;

		struct error *error = probes->ops->attach(
			probes, group->file, &group->stages[stage], process->pid, slot, link);

		if (error && error->code != ESRCH && !group->is_optional)
			return error_wrap(error, "the kernel refuses a probe in process %d",
					  process->pid);
		error_free(error);
	}
	return NULL;
}

static struct error *place_stages(struct placement *placement, struct probed_process *process,
				  unsigned stages, uint16_t slot)
{
	for (enum probe_stage stage = 0; stage < PROBE_STAGES; stage++)
		if (stages & STAGE(stage))
			TRY(place_stage(placement, process, stage, slot));
	return NULL;
}

void placement_relieve(struct placement *placement, struct probed_process *process, unsigned stages)
{
	for (enum probe_stage stage = PROBE_STAGES; stage--;)
		if (!(stages & STAGE(stage)))
			remove_stage(placement, process, stage);
}

/*
 * A child inherits breakpoints, and would pay for them unseen. Whenever a probe is removed, the
 * kernel clears them from all processes that have no probe. So ptop places and removes its own.
 */
static struct error *sweep(struct placement *placement, unsigned stages)
{
	struct probed_process own = { .pid = getpid() };
	struct error *error = place_stages(placement, &own, stages, MAX_PROBED_PROCESSES);

	placement_relieve(placement, &own, 0);
	return error;
}

struct error *placement_apply(struct placement *placement, unsigned stages)
{
	for_each_probed(process, placement)
		placement_relieve(placement, process, stages);
	for_each_probed(process, placement)
		TRY(place_stages(placement, process, stages, process - placement->processes));
	return TAKE_OR(placement->needs_sweep, false) ? sweep(placement, stages) : NULL;
}

/* Gives false if the process has gone. */
static bool read_process(struct placement *placement, struct probed_process *process, uint64_t now)
{
	struct probe_counts counts = counts_of(placement, process);
	struct probe_use use = {
		.elapsed = now - process->read_at,
		.cost = (counts.emulated - process->counted.emulated) * placement->costs.emulated +
			(counts.stepped - process->counted.stepped) * placement->costs.stepped,
		.calls = counts.calls - process->counted.calls,
		.hits = counts.emulated - process->counted.emulated + counts.stepped -
			process->counted.stepped,
	};
	uint64_t cpu_time;

	if (!read_cpu_time(process->cpu_clock, &cpu_time)) {
		remove_process(placement, process);
		return false;
	}
	use.cpu_time = saturating_sub(cpu_time, process->cpu_time);
	process->counted = counts;
	process->cpu_time = cpu_time;
	process->read_at = now;
	process->latest = use;
	probe_use_add(&process->use, use);
	recent_use_add(&process->recent, use);
	return true;
}

static bool is_quiet(const struct placement *placement, const struct probed_process *process)
{
	struct probe_counts counts = counts_of(placement, process);

	return !memcmp(&counts, &process->counted, sizeof(counts));
}

struct probed_process *placement_read(struct placement *placement, double budget, uint64_t now)
{
	struct probed_process *payer = NULL;

	for_each_probed(process, placement) {
		if (is_quiet(placement, process) && now - process->read_at < QUIET_READ_INTERVAL)
			continue;
		if (read_process(placement, process, now) &&
		    exceeds_budget(&process->recent, budget))
			payer = process;
	}
	return payer;
}

void placement_clear_use(struct placement *placement)
{
	for_each_probed(process, placement)
		process->use = (struct probe_use){};
}

void placement_begin_use(struct placement *placement, uint64_t now)
{
	for_each_probed(process, placement) {
		read_process(placement, process, now);
		process->recent = (struct recent_use){};
	}
	placement_clear_use(placement);
}
