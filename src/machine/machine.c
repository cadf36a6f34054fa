#include "machine/cmdline.h"
#include "machine/private.h"
#include "machine/sampled_maps.h"
#include "machine/scripts.h"

#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "host/kernel.h"
#include "host/tasks.h"

/* The kernel cuts the name of a user's thread here. */
#define LONGEST_COMM 15

void machine_init(struct machine *machine, struct string_pool *strings, struct binaries *binaries,
		  const struct host *host)
{
	*machine = (struct machine){ .strings = strings, .binaries = binaries, .host = host };
	if (host)
		machine->vdso = host_vdso_build_id();
}

static void process_release(struct process *process)
{
	if (--process->references)
		return;
	process_drop_sampled_maps(process);
	process->machine->bytes -= sizeof(*process);
	if (process->parent)
		comm_release(process->parent);
	process_forget_cmdline(process);
	string_release(process->last_name);
	free(process);
}

static void thread_release(struct thread *thread)
{
	assert(thread->references);
	if (--thread->references)
		return;
	thread->process->machine->bytes -= sizeof(*thread);
	if (thread->leader)
		comm_release(thread->leader);
	string_release(thread->kernels_name);
	process_release(thread->process);
	free(thread);
}

void comm_release(struct comm *comm)
{
	assert(comm->references);
	if (--comm->references)
		return;
	if (comm->earlier)
		comm->earlier->later = comm->later;
	*(comm->later ? &comm->later->earlier : &comm->thread->newest) = comm->earlier;
	comm->thread->process->machine->bytes -= sizeof(*comm);
	string_release(comm->name);
	if (comm->exec)
		comm_release(comm->exec);
	thread_release(comm->thread);
	free(comm);
}

/* Takes a thread out of the machine's tables, and with the last one its process. */
static void unlist(struct thread *thread, uint64_t time)
{
	struct process *process = thread->process;

	thread->listed = false;
	thread->exited = MIN(thread->exited, time);
	map_remove(&process->machine->threads, (uint32_t)thread->tid);
	if (thread->next)
		thread->next->previous = thread->previous;
	*(thread->previous ? &thread->previous->next : &process->threads) = thread->next;
	if (!process->threads) {
		map_remove(&process->machine->processes, (uint32_t)process->pid);
		process_forget_maps(process);
		process_drop_sampled_maps(process);
		process->machine->processes_ended++;
	}
	if (thread->tid == process->pid && thread->newest && !thread->newest->is_placeholder) {
		string_release(process->last_name);
		process->last_name = string_hold(thread->newest->name);
	}
	if (thread->newest) {
		thread->newest->end = thread->exited;
		comm_release(thread->newest);
	}
	thread_release(thread);
}

/* Of @process, all threads but @spared. */
static void unlist_threads(struct process *process, const struct thread *spared, uint64_t time)
{
	for (struct thread *thread = process->threads, *next; thread; thread = next) {
		next = thread->next;
		if (thread != spared)
			unlist(thread, time);
	}
}

void machine_forget_cgroups(struct machine *machine)
{
	map_for_each(slot, &machine->cgroups)
		string_release(map_slot_pointer(slot));
	map_deinit(&machine->cgroups);
}

void machine_deinit(struct machine *machine)
{
	machine_retire(machine, STILL_RUNNING);

	struct map processes = TAKE_OR(machine->processes, (struct map){});
	map_for_each(slot, &processes)
		unlist_threads(map_slot_pointer(slot), NULL, 0);
	map_deinit(&processes);
	map_deinit(&machine->threads);
	vector_free(&machine->exited);
	space_clear(&machine->kernel);
	space_clear(&machine->modules);
	machine_forget_cgroups(machine);
	machine_sweep_scripts(machine);
	map_deinit(&machine->scripts);
}

static struct error *begin_comm(struct thread *thread, struct string *name, uint64_t time,
				bool from_exec)
{
	struct machine *machine = thread->process->machine;
	struct comm *earlier = thread->newest, *comm;

	TRY_ALLOC(comm = malloc(sizeof(*comm)));
	*comm = (struct comm){
		.thread = thread,
		.name = string_hold(name),
		.serial = ++machine->last_serial,
		.start = time,
		.end = STILL_RUNNING,
		.from_exec = from_exec,
		.references = 1,
		.earlier = earlier,
		.exec = from_exec || !earlier || earlier->is_placeholder
				? NULL
				: comm_hold(earlier->exec ?: earlier),
	};
	machine->bytes += sizeof(*comm);
	thread->references++;
	thread->newest = comm;
	if (earlier) {
		earlier->end = time;
		earlier->later = comm;
		comm_release(earlier);
	}
	return NULL;
}

/* A program that sets its title often makes the start of that its comm too. */
static struct error *intern_comm(struct machine *machine, const char *text, struct string **name)
{
	AUTO_BUFFER struct buffer masked = {};

	if (!strchr(text, '=') && !strstr(text, "://"))
		return string_intern(machine->strings, text, name);
	mask_secrets(&masked, cursor_over(text, strlen(text), false));
	masked.size = MIN(masked.size, MAX(strlen(text), LONGEST_COMM));
	text = buffer_text(&masked);
	return buffer_check(&masked) ?: string_intern(machine->strings, text, name);
}

struct error *thread_rename(struct thread *thread, const char *text, uint64_t time, bool from_exec)
{
	struct machine *machine = thread->process->machine;
	AUTO(string_drop) struct string *name = NULL;
	struct comm *comm = thread->newest;

	TRY(intern_comm(machine,
			text
				?: thread->tid ? format_label(":%d", thread->tid).text
					       : "swapper",
			&name));
	/* A runtime may go on to tell the kernel as much of its name for the thread as fits. */
	if (thread->kernels_name && !from_exec &&
	    (name == thread->kernels_name || (text && starts_with(comm->name->text, text)))) {
		string_release(thread->kernels_name);
		thread->kernels_name = TAKE(name);
		return NULL;
	}
	string_release(TAKE(thread->kernels_name));
	/* In a file, as in perf, a thread's first COMM also names its earlier samples. */
	if (comm && comm->is_placeholder && !machine->host) {
		string_release(comm->name);
		comm->name = TAKE(name);
		comm->from_exec = from_exec;
	} else if (!comm || comm->name != name || from_exec) {
		TRY(begin_comm(thread, name, time, from_exec));
	}
	thread->newest->is_placeholder = !text && thread->tid;
	return NULL;
}

struct error *thread_take_name(struct thread *thread, const char *text, uint64_t time,
			       struct comm **begun)
{
	AUTO(string_drop) struct string *name = NULL;
	struct comm *comm = thread->newest;

	TRY(intern_comm(thread->process->machine, text, &name));
	if (name == comm->name || comm->is_placeholder || thread->exited != STILL_RUNNING)
		return NULL;
	if (!thread->kernels_name)
		thread->kernels_name = string_hold(comm->name);
	TRY(begin_comm(thread, name, MAX(time, comm->start), false));
	*begun = thread->newest;
	return NULL;
}

int32_t thread_inner_tid(struct thread *thread)
{
	struct task_status status;

	if (!thread->inner_tid &&
	    host_task_status(thread->process->machine->host, thread->tid, &status))
		thread->inner_tid = status.inner_tid;
	return thread->inner_tid;
}

static struct error *get_process(struct machine *machine, int32_t pid, struct process **result)
{
	AUTO_FREE struct process *process = NULL;

	if ((*result = machine_find_process(machine, pid)))
		return NULL;
	TRY_ALLOC(process = malloc(sizeof(*process)));
	*process = (struct process){ .pid = pid,
				     .serial = ++machine->last_serial,
				     .machine = machine };
	TRY(map_set_pointer(&machine->processes, (uint32_t)pid, process));
	machine->bytes += sizeof(*process);
	*result = TAKE(process);
	return NULL;
}

static struct comm *hold_leader(const struct process *process)
{
	struct thread *leader = machine_find_thread(process->machine, process->pid);

	if (!leader || leader->process != process || leader->exited != STILL_RUNNING ||
	    leader->newest->is_placeholder)
		return NULL;
	return comm_hold(leader->newest);
}

/* Replaces any thread that has the tid. */
static struct error *add_thread(struct machine *machine, int32_t pid, int32_t tid, const char *name,
				uint64_t time, struct thread **result)
{
	struct thread *thread = machine_find_thread(machine, tid);
	struct process *process;
	struct error *error;

	if (thread)
		unlist(thread, time);
	TRY_ALLOC(thread = malloc(sizeof(*thread)));
	if ((error = get_process(machine, pid, &process))) {
		free(thread);
		return error;
	}
	*thread = (struct thread){
		.tid = tid,
		.serial = ++machine->last_serial,
		.process = process,
		.leader = hold_leader(process),
		.references = 1,
		.listed = true,
		.exited = STILL_RUNNING,
		.next = process->threads,
	};
	if (process->threads)
		process->threads->previous = thread;
	process->threads = thread;
	process->references++;
	machine->bytes += sizeof(*thread);
	error = map_set_pointer(&machine->threads, (uint32_t)tid, thread)
			?: thread_rename(thread, name, time, false);
	if (error)
		unlist(thread, time);
	else
		*result = thread;
	return error;
}

struct error *machine_add_thread(struct machine *machine, int32_t pid, int32_t tid,
				 struct thread **thread)
{
	return add_thread(machine, pid, tid, NULL, 0, thread);
}

struct error *machine_make_unlisted(struct machine *machine, int32_t pid, int32_t tid,
				    const char *name, struct comm **comm)
{
	AUTO_FREE struct process *process = malloc(sizeof(*process));
	AUTO_FREE struct thread *thread = malloc(sizeof(*thread));

	TRY_ALLOC(process);
	TRY_ALLOC(thread);
	*process = (struct process){
		.pid = pid, .serial = ++machine->last_serial, .references = 1, .machine = machine
	};
	*thread = (struct thread){ .tid = tid,
				   .serial = ++machine->last_serial,
				   .process = process,
				   .exited = STILL_RUNNING };
	TRY(thread_rename(thread, name, 0, false));
	machine->bytes += sizeof(*process) + sizeof(*thread);
	process = NULL;
	*comm = TAKE(thread)->newest;
	return NULL;
}

void process_adopt(struct process *process, const struct process *parent)
{
	if (!parent || process->parent || parent->generation + 1 >= MAX_GENERATIONS)
		return;
	for (const struct process *at = parent; at;
	     at = at->parent ? at->parent->thread->process : NULL)
		if (at == process)
			return;
	process->parent = hold_leader(parent);
	process->generation = parent->generation + 1;
}

static struct error *apply_fork(struct machine *machine, const struct record *record,
				struct thread **child)
{
	bool is_process = record->pid == record->tid && record->pid != record->parent.pid;
	struct process *old = is_process ? machine_find_process(machine, record->pid) : NULL;

	if (old)
		unlist_threads(old, NULL, record->time);

	struct thread *parent = machine_find_thread(machine, record->parent.tid);

	if (parent && (parent->process->pid != record->parent.pid || parent->tid == record->tid))
		parent = NULL;
	TRY(add_thread(machine, record->pid, record->tid,
		       parent && !parent->newest->is_placeholder
			       ? (parent->kernels_name ?: parent->newest->name)->text
			       : NULL,
		       record->time, child));

	struct process *process = (*child)->process,
		       *origin = machine_find_process(machine, record->parent.pid);

	if (!is_process || !origin)
		return NULL;
	process_adopt(process, origin);
	process->is_newborn = machine->host != NULL;
	if (machine->host) {
		process_forget_cmdline(process);
		process->user = string_hold(origin->user);
		process->cmdline = string_hold(origin->cmdline);
	}
	process->ancestors[0] = origin->pid;
	memcpy(process->ancestors + 1, origin->ancestors,
	       sizeof(origin->ancestors) - sizeof(origin->pid));
	process->verified = MIN(origin->verified, record->time);
	if (record->misc & PERF_RECORD_MISC_FORK_EXEC)
		return NULL;
	TRY(process_inherit_maps(process, origin, record->time));
	return process_share_sampled_maps(process, origin);
}

static struct error *apply_comm(struct machine *machine, const struct record *record,
				struct thread **thread)
{
	bool is_exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;

	TRY(machine_get_thread(machine, record->pid, record->tid, thread));
	if (is_exec) {
		struct process *process = (*thread)->process;

		/*
		 * Whichever thread called exec takes over the leader's tid, just after the leader's
		 * EXIT.
		 */
		(*thread)->exited = (*thread)->newest->end = STILL_RUNNING;
		/* The exec of a setuid program ends the sampler that copied its stacks. */
		(*thread)->sampler = 0;
		(*thread)->runtime = (struct runtime_thread){};
		unlist_threads(process, *thread, record->time);
		process_forget_maps(process);
		process_drop_sampled_maps(process);
		process->executed = process->verified = record->time;
		process->program = (struct program){};
		process_forget_cmdline(process);
	}
	return thread_rename(*thread, record->comm, record->time, is_exec);
}

struct error *thread_exit(struct thread *thread, uint64_t time)
{
	if (!thread || thread->exited != STILL_RUNNING)
		return NULL;
	TRY(vector_push(&thread->process->machine->exited, thread));
	thread->references++;
	thread->exited = thread->newest->end = time;
	return NULL;
}

void machine_retire(struct machine *machine, uint64_t time)
{
	size_t count = 0;

	for (; count < machine->exited.count; count++) {
		struct thread *thread = machine->exited.items[count];

		if (thread->listed && thread->exited != STILL_RUNNING) {
			if (thread->exited >= time)
				break;
			unlist(thread, time);
		}
		thread_release(thread);
	}
	vector_splice(&machine->exited, 0, count, 0);
}

static struct error *apply_mmap(struct machine *machine, const struct record *record)
{
	struct thread *thread;

	if (record_cpumode(record) == PERF_RECORD_MISC_KERNEL)
		return machine_map_kernel(machine, &record->mmap);
	if (record_cpumode(record) == PERF_RECORD_MISC_GUEST_KERNEL)
		return NULL;
	TRY(machine_get_thread(machine, record->pid, record->tid, &thread));
	/* It was waiting while /proc was read, and may cover something newer. */
	if (record->time)
		thread->process->verified = MIN(thread->process->verified, record->time);
	return process_map(thread->process, record);
}

static struct error *apply_cgroup(struct machine *machine, const struct record *record)
{
	AUTO(string_drop) struct string *path = NULL;
	struct string *old = machine_find_cgroup(machine, record->cgroup.id);

	TRY(string_intern(machine->strings, record->cgroup.path, &path));
	TRY(map_set_pointer(&machine->cgroups, record->cgroup.id, path));
	path = old;
	return NULL;
}

struct error *machine_apply(struct machine *machine, const struct record *record,
			    struct comm **begun)
{
	uint64_t serial_before = machine->last_serial;
	struct thread *named;

	switch (record->type) {
	case PERF_RECORD_FORK:
		TRY(apply_fork(machine, record, &named));
		break;
	case PERF_RECORD_COMM:
		TRY(apply_comm(machine, record, &named));
		break;
	case PERF_RECORD_EXIT:
		return thread_exit(machine_find_thread(machine, record->tid), record->time);
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return apply_mmap(machine, record);
	case PERF_RECORD_KSYMBOL:
		return machine_map_ksymbol(machine, record);
	case PERF_RECORD_CGROUP:
		return apply_cgroup(machine, record);
	default:
		return NULL;
	}
	if (begun && named->newest->serial > serial_before)
		*begun = named->newest;
	return NULL;
}

struct string *comm_process_name(const struct comm *comm)
{
	const struct process *process = comm->thread->process;
	const struct thread *leader = machine_find_thread(process->machine, process->pid);

	if (leader && leader->process == process && !leader->newest->is_placeholder)
		return leader->newest->name;
	return process->last_name ? process->last_name : comm->thread->newest->name;
}

size_t machine_bytes(const struct machine *machine)
{
	return machine->bytes + map_bytes(&machine->threads) + map_bytes(&machine->processes) +
	       map_bytes(&machine->cgroups);
}

size_t machine_running_bytes(const struct machine *machine)
{
	size_t bytes = machine_bytes(machine) - machine->bytes +
		       machine->threads.count * (sizeof(struct thread) + sizeof(struct comm));

	map_for_each(slot, &machine->processes) {
		const struct process *process = map_slot_pointer(slot);

		bytes += sizeof(*process) +
			 process->space.count * (sizeof(struct vma_node) + sizeof(struct mapping));
	}
	return MIN(bytes, machine_bytes(machine));
}
