/* What the programs read of a task, and which tasks are the target's. */
#pragma once

#include "bpf/programs/maps.h"

#define PF_KTHREAD 0x00200000
#define INITIAL_PID_NAMESPACE 0xeffffffcu
#define MAX_NAMESPACE_DEPTH 8
#define MAX_ANCESTORS 12
#define MAX_STACK_IN_USE (8 << 20)

/* Reads a field of a structure of the kernel. It gives 0 if @object is not valid. */
#define kernel_read(type, object, field)                                                           \
	({                                                                                         \
		type value_;                                                                       \
		bpf_probe_read_kernel(&value_, sizeof(type),                                       \
				      (const char *)(object) + settings.offsets[field]);           \
		value_;                                                                            \
	})
#define has_field(field) (settings.offsets[field] != ABSENT_FIELD)
#define kernel_word(object, field) kernel_read(__u64, object, field)
#define kernel_pointer(object, field) kernel_read(void *, object, field)

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

static __always_inline bool is_kernel_thread(const void *task)
{
	return kernel_read(__u32, task, TASK_FLAGS) & PF_KTHREAD;
}

static __always_inline __u64 user_register(void *task, enum kernel_field field)
{
	return kernel_word(bpf_task_pt_regs(task), field);
}

static __always_inline __u64 process_start_time(const void *task)
{
	return kernel_word(kernel_pointer(task, TASK_LEADER), TASK_START_TIME);
}

static __always_inline void *parent_of(const void *task)
{
	return kernel_pointer(kernel_pointer(task, TASK_LEADER), TASK_PARENT);
}

/* Gives 0 for a task outside ptop's pid namespace. */
static __always_inline __u32 thread_id(const void *task)
{
	const char *pid = kernel_pointer(task, TASK_PID);
	__u32 deepest = kernel_read(__u32, pid, PID_LEVEL);
	struct {
		__u32 number;
		void *namespace;
	} id;

	for (__u32 level = 0; level <= deepest && level < MAX_NAMESPACE_DEPTH; level++) {
		bpf_probe_read_kernel(&id, sizeof(id),
				      pid + settings.offsets[PID_NUMBERS] + level * sizeof(id));
		if (settings.pid_namespace == INITIAL_PID_NAMESPACE ||
		    settings.pid_namespace == kernel_read(__u32, id.namespace, PID_NAMESPACE_INODE))
			return id.number;
	}
	return 0;
}

static __always_inline __u32 process_id(const void *task)
{
	return thread_id(kernel_pointer(task, TASK_LEADER));
}

static __always_inline __u32 current_process_id(const void *task)
{
	if (settings.pid_namespace == INITIAL_PID_NAMESPACE)
		return bpf_get_current_pid_tgid() >> 32;
	return process_id(task);
}

/* A task loses its ids at the end of its exit, and is then left without a name too. */
static __always_inline void identify(const void *task, struct reported_thread *thread)
{
	if (!kernel_pointer(task, TASK_PID)) {
		*thread = (struct reported_thread){};
		return;
	}
	thread->pid = process_id(task);
	thread->tid = thread_id(task);
	bpf_probe_read_kernel(thread->name, sizeof(thread->name),
			      task + settings.offsets[TASK_COMM]);
}

/* ptop hears of a new child only at its next poll, and by then the child may be gone. */
static __always_inline bool descends_from_target(const void *task)
{
	for (int i = 0; i < MAX_ANCESTORS && process_start_time(task) >= settings.began; i++) {
		task = parent_of(task);

		__u32 pid = process_id(task);

		if (bpf_map_lookup_elem(&quotas, &pid))
			return true;
	}
	return false;
}

/* Returns false if the task is no part of the target. */
static __always_inline bool find_quota(const void *task, __u32 pid, struct stack_quota *quota)
{
	const struct stack_quota *own = bpf_map_lookup_elem(&quotas, &pid);

	if (own) {
		*quota = *own;
		return true;
	}
	*quota = (struct stack_quota){ .policy = COPY_WITHIN_BUDGET,
				       .bytes = settings.default_bytes };
	return pid && (settings.takes_everyone || descends_from_target(task));
}

/* The kernel knows where the first stack begins. glibc and musl put a thread's own data there. */
static __always_inline __u32 stack_in_use(void *task, const void *mm)
{
	__u64 sp = user_register(task, REGS_SP);
	__u64 bytes = kernel_word(mm, MM_START_STACK) - sp;

	if (bytes > MAX_STACK_IN_USE)
		bytes = kernel_word(task, TASK_THREAD_POINTER) - sp;
	return bytes > MAX_STACK_IN_USE ? 0 : bytes;
}
