/* Follows CPUs and tasks as they come and go. */
#include "capture/internal.h"

#include "host/tasks.h"

#define CPU_CHECK_INTERVAL (500 * MILLISECOND)
#define SWEEP_INTERVAL (2 * SECOND)
/* Going through all of /proc is followed by this many times as long a rest. */
#define RECOVERY_REST 20

static struct error *close_ended_watches(struct capture *capture)
{
	vector_for_each(watch, &capture->watches)
		if (watch->gone)
			counters_collect(capture, watch);
	return watches_sweep(capture);
}

/* The events of a CPU end silently when it goes offline, and must be opened anew afterwards. */
static struct error *follow_cpus(struct capture *capture, bool *has_added)
{
	struct cpu_set online, watched = {};

	if (failed(host_cpus(&capture->host, "online", &online)))
		return NULL;
	capture->online = online;
	vector_for_each(watch, &capture->watches) {
		if (watch->cpu == NO_CPU)
			continue;
		watch->gone |= !cpu_set_has(&online, watch->cpu);
		if (!watch->gone)
			cpu_set_add(&watched, watch->cpu);
	}
	TRY(close_ended_watches(capture));
	cpu_set_for_each(cpu, &online) {
		if (cpu_set_has(&watched, cpu) || !cpu_set_has(&capture->present, cpu))
			continue;
		TRY(pmu_core_types(&capture->host, &capture->cores));
		/* A CPU that is still on its way up refuses; the next check tries again. */
		*has_added |=
			!failed(ring_sets_add_cpu(capture, cpu) ?: watch_add_cpu(capture, cpu));
	}
	return NULL;
}

/* One look at the directory is cheaper than one at each process. */
static struct error *forget_exited(struct capture *capture)
{
	AUTO_VECTOR i32_vector pids = {};
	AUTO(map_deinit) struct map alive = {};
	size_t kept = 0;

	if (failed(host_list_processes(&capture->host, &pids)))
		return NULL;
	vector_for_each(pid, &pids)
		if (map_get(&capture->covered, (uint32_t)*pid))
			TRY(map_set(&alive, (uint32_t)*pid, true));
	vector_for_each(pid, &capture->processes)
		if (map_get(&alive, (uint32_t)*pid))
			capture->processes.items[kept++] = *pid;
	capture->processes.count = kept;
	map_deinit(&capture->covered);
	capture->covered = TAKE_OR(alive, (struct map){});
	return NULL;
}

static struct error *follow_tasks(struct capture *capture)
{
	TRY(copies_forget_exited(capture));
	TRY(roster_sweep(&capture->roster, &capture->host));
	vector_for_each(watch, &capture->watches)
		if (capture->target == TARGET_USER || watch->purposes == PURPOSE(FOR_STACK_COPIES))
			watch_has_ended(capture, watch);
	/* For whole CPUs, the check of the CPUs sweeps. */
	if (!watches_cpus(capture))
		TRY(close_ended_watches(capture));
	return capture->target == TARGET_USER ? forget_exited(capture) : NULL;
}

struct error *upkeep_run(struct capture *capture, uint64_t now, uint64_t *blind_since)
{
	if (!capture->running)
		return NULL;
	if (now >= capture->next_sweep) {
		capture->next_sweep = now + SWEEP_INTERVAL;
		TRY(follow_tasks(capture));
	}
	if (capture->roster_is_in_doubt && now >= capture->next_recovery) {
		capture->roster_is_in_doubt = false;
		TRY(roster_recover(&capture->roster, &capture->host));
		capture->next_recovery = now + RECOVERY_REST * (capture_now(capture) - now);
	}
	if (!watches_cpus(capture) || now < capture->cpus_checked + CPU_CHECK_INTERVAL)
		return NULL;

	uint64_t last_check = TAKE_OR(capture->cpus_checked, now);
	bool has_added = false;

	TRY(follow_cpus(capture, &has_added));
	if (has_added)
		*blind_since = last_check ?: 1;
	return NULL;
}
