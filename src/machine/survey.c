#include "machine/survey.h"

#include "base/clock.h"
#include "base/text.h"
#include "host/bpf.h"
#include "host/cgroups.h"
#include "host/kernel.h"
#include "host/tasks.h"
#include "machine/private.h"

#define KERNEL_COMM_LENGTH 15

static struct error *apply(void *machine, const struct record *record)
{
	return machine_apply(machine, record, NULL);
}

struct error *survey_modules(struct machine *machine)
{
	TRY(host_scan_modules(machine->host, apply, machine));
	return host_scan_bpf(machine->host, apply, machine);
}

struct error *survey_kernel(struct machine *machine)
{
	TRY(host_scan_kernel(machine->host, apply, machine));
	return survey_modules(machine);
}

struct error *survey_cgroups(struct machine *machine)
{
	machine_forget_cgroups(machine);
	return host_scan_cgroups(machine->host, apply, machine);
}

static struct error *survey_thread(struct machine *machine, int32_t pid, int32_t tid, uint64_t time)
{
	char name[TASK_NAME_SIZE];
	struct thread *thread;

	if (!host_task_name(machine->host, pid, tid, name))
		return NULL;
	/* /proc adds the work that a worker is doing this instant, which is not its name. */
	if (starts_with(name, "kworker/") && !starts_with(name, "kworker/R-"))
		name[strcspn(name, "-+")] = '\0';
	name[KERNEL_COMM_LENGTH] = '\0';
	TRY(machine_get_thread(machine, pid, tid, &thread));
	return thread_rename(thread, name, time, false);
}

static struct error *forget_process(struct process *process, uint64_t time)
{
	process_forget_maps(process);
	for (struct thread *thread = process->threads; thread; thread = thread->next) {
		TRY(thread_rename(thread, NULL, MIN(time, thread->exited), false));
		thread->newest->end = thread->exited;
		TRY(thread_exit(thread, time));
	}
	return NULL;
}

static struct error *survey_maps(struct process *process, const i32_vector *tids)
{
	space_clear(&process->space);
	process->program.text_end = 0;
	process->maps_due = 0;
	/* A leader that has exited before its threads shows no maps. */
	for (size_t i = 0; i < MIN(tids->count, 2) && !process->space.count; i++) {
		struct error *error = host_scan_maps(process->machine->host, process->pid,
						     tids->items[i], apply, process->machine);

		if (error && error->code == ETIMEDOUT) {
			error_free(error);
			process->maps_due = clock_now() + SECOND;
			break;
		}
		TRY(error);
	}
	return NULL;
}

static struct error *read_process(struct machine *machine, int32_t pid, uint64_t time)
{
	AUTO_VECTOR i32_vector tids = {};
	struct task_status status = {};
	uint64_t began = clock_now();
	bool is_alive = host_task_status(machine->host, pid, &status) && status.pid == pid &&
			(!status.is_zombie || status.threads > 1);

	if (is_alive)
		TRY(status.threads > 1 ? host_list_threads(machine->host, pid, &tids)
				       : vector_push(&tids, pid));
	vector_for_each(tid, &tids)
		TRY(survey_thread(machine, pid, *tid, time));

	struct process *process = machine_find_process(machine, pid);

	if (!process)
		return NULL;
	process->verified = began;
	if (!is_alive)
		return forget_process(process, time);
	process->ancestors[0] = status.parent;
	return status.is_kernel_thread ? NULL : survey_maps(process, &tids);
}

struct error *survey_process(struct machine *machine, int32_t pid, uint64_t time)
{
	binaries_forget_examined(machine->binaries);
	return read_process(machine, pid, time);
}

struct error *survey_processes(struct machine *machine, const i32_vector *pids)
{
	AUTO_VECTOR i32_vector all = {};

	if (!pids->count) {
		TRY(host_list_processes(machine->host, &all));
		pids = &all;
	}
	binaries_forget_examined(machine->binaries);
	vector_for_each(pid, pids)
		TRY(read_process(machine, *pid, 0));
	vector_for_each(pid, pids) {
		struct process *process = machine_find_process(machine, *pid);

		if (process && process->ancestors[0] > 0)
			process_adopt(process,
				      machine_find_process(machine, process->ancestors[0]));
	}
	return NULL;
}

struct error *survey_exits(struct machine *machine, uint64_t time)
{
	map_for_each(slot, &machine->threads) {
		struct thread *thread = map_slot_pointer(slot);

		if (thread->exited == STILL_RUNNING &&
		    !host_task_exists(machine->host, thread->tid))
			TRY(thread_exit(thread, time));
	}
	return NULL;
}
