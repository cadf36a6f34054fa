/* Follows CPUs and tasks as they come and go. */
#include "capture/internal.h"

#include "host/tasks.h"

#define SWEEP_INTERVAL (2 * SECOND)
/* Going through all of /proc is followed by this many times as long a rest. */
#define RECOVERY_REST 20

static struct error *close_ended_attachments(struct capture *capture)
{
	vector_for_each(attachment, &capture->attachments)
		if (attachment->gone)
			counters_collect(capture, attachment);
	return attachments_sweep(capture);
}

/* The events of a CPU end silently when it goes offline, and must be opened anew afterwards. */
static struct error *follow_cpus(struct capture *capture, bool *has_added)
{
	struct cpu_set online, watched = {};

	if (failed(host_cpus(&capture->host, "online", &online)))
		return NULL;
	capture->online = online;
	vector_for_each(attachment, &capture->attachments) {
		if (attachment->cpu == NO_CPU)
			continue;
		attachment->gone |= !cpu_set_has(&online, attachment->cpu);
		if (!attachment->gone)
			cpu_set_add(&watched, attachment->cpu);
	}
	TRY(close_ended_attachments(capture));
	cpu_set_for_each(cpu, &online) {
		if (cpu_set_has(&watched, cpu) || !cpu_set_has(&capture->present, cpu))
			continue;
		TRY(pmu_core_types(&capture->host, &capture->cores));
		/* A CPU that is still on its way up refuses; the next check tries again. */
		if (!failed(ring_sets_add_cpu(capture, cpu)) &&
		    !failed(attachment_add_cpu(capture, cpu)))
			*has_added = true;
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
	AUTO_VECTOR i32_vector exited = {};

	TRY(forget_exited_pids(capture, &capture->copy_bytes_by_pid, &exited));
	TRY(bpf_sampling_forget_exited(capture));
	TRY(target_tasks_sweep(&capture->tasks, &capture->host));
	vector_for_each(attachment, &capture->attachments)
		if (capture->target == TARGET_USER || is_supplement(attachment))
			attachment_has_ended(capture, attachment);
	/* For whole CPUs, the check of the CPUs sweeps. */
	if (!watches_cpus(capture))
		TRY(close_ended_attachments(capture));
	return capture->target == TARGET_USER ? forget_exited(capture) : NULL;
}

struct error *upkeep_run(struct capture *capture, uint64_t now, uint64_t *blind_since)
{
	if (!capture->running)
		return NULL;
	TRY(bpf_sampling_add_new_tasks(capture));
	if (now >= capture->next_sweep) {
		capture->next_sweep = now + SWEEP_INTERVAL;
		TRY(follow_tasks(capture));
	}
	if (capture->tasks_are_in_doubt && now >= capture->next_recovery) {
		capture->tasks_are_in_doubt = false;
		TRY(target_tasks_recover(&capture->tasks, &capture->host));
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
