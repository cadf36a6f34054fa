/* Whose stack is copied, and how much of it. */
#pragma once

#include <asm-generic/errno-base.h>

#include "capture/bpf/maps.h"

#include <bpf/bpf_core_read.h>

#include "capture/bpf/kernel_types.h"

#define MAX_NAMESPACE_DEPTH 8
#define MAX_ANCESTORS 12
#define MAX_STACK_IN_USE (8 << 20)

/* 0 for a task outside ptop's pid namespace. */
static __u32 id_in_namespace(struct pid *pid, const struct router_control *control)
{
	__u32 deepest = BPF_CORE_READ(pid, level);

	for (__u32 level = 0; level <= deepest && level < MAX_NAMESPACE_DEPTH; level++) {
		struct upid *id =
			(void *)pid->numbers + (__u64)level * bpf_core_type_size(struct upid);

		if (BPF_CORE_READ(id, ns, ns.inum) == control->pid_namespace)
			return BPF_CORE_READ(id, nr);
	}
	return 0;
}

static __u32 process_id(struct task_struct *task, const struct router_control *control)
{
	return id_in_namespace(BPF_CORE_READ(task, group_leader, thread_pid), control);
}

/* ptop hears of a new child only at its next poll, and by then the child may be gone. */
static bool descends_from_target(struct task_struct *task, const struct router_control *control)
{
	for (int i = 0; i < MAX_ANCESTORS; i++) {
		if (BPF_CORE_READ(task, group_leader, start_time) < control->began)
			return false;
		task = BPF_CORE_READ(task, group_leader, real_parent);

		__u32 pid = process_id(task, control);

		if (bpf_map_lookup_elem(&grants, &pid))
			return true;
	}
	return false;
}

static const struct copy_grant *grant_of(struct task_struct *task, __u32 pid,
					 const struct router_control *control)
{
	const struct copy_grant *grant = bpf_map_lookup_elem(&grants, &pid);

	if (grant || !pid)
		return grant;
	return control->takes_everyone || descends_from_target(task, control) ? &control->by_default
									      : NULL;
}

static struct pt_regs *user_registers(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task); /* NOLINT(performance-no-int-to-ptr) */
}

static __u64 thread_pointer(struct task_struct *task)
{
	if (bpf_core_field_exists(task->thread.fsbase))
		return BPF_CORE_READ(task, thread.fsbase);
	if (bpf_core_field_exists(task->thread.uw.tp_value))
		return BPF_CORE_READ(task, thread.uw.tp_value);
	return 0;
}

/* The kernel knows where the first stack begins. glibc and musl put a thread's own data there. */
static __u32 stack_in_use(struct task_struct *task)
{
	struct pt_regs *registers = user_registers(task);
	__u64 sp = BPF_CORE_READ(registers, sp);
	__u64 bytes = BPF_CORE_READ(task, mm, start_stack) - sp;

	if (bytes > MAX_STACK_IN_USE)
		bytes = thread_pointer(task) - sp;
	return bytes > MAX_STACK_IN_USE ? 0 : bytes;
}

static __u32 tier_for(__u32 bytes)
{
	__u32 tier = 1;

	while (tier < COPY_TIERS - 1 && tier_bytes(tier, 0) < bytes)
		tier++;
	return tier;
}
