/*
 * Samples waits by their length. A thread is stamped when it leaves its CPU and when it is woken.
 * When it runs again, its stack is still that of the wait, so only then is anything costly done,
 * and only for the waits that are kept.
 */
#pragma once

#include "capture/bpf/python.h"

#define TASK_UNINTERRUPTIBLE 2
#define TASK_NOLOAD 0x400
/* Finding a waker's id takes a while, which a thread that waits so long can afford. */
#define WORTH_AN_ID 50000

static __always_inline struct stamp *stamp_of(struct task_struct *task)
{
	if (task->flags & PF_KTHREAD)
		return 0;
	return bpf_task_storage_get(&stamps, task, 0, 0);
}

/* This allocates, so it must not be called from a hook of the scheduler; see maps.h. */
static __always_inline struct stamp *create_stamp(struct task_struct *task)
{
	return bpf_task_storage_get(&stamps, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline __u32 count_interrupts(int change)
{
	__u32 *depth = array_entry(&interrupts, 0);

	if (!depth)
		return 0;
	if (*depth || change > 0)
		*depth += change;
	return *depth;
}

static __always_inline void note_leaving(struct task_struct *task, bool is_preempted)
{
	struct stamp *stamp = stamp_of(task);

	if (!stamp)
		return;
	stamp->left_at = bpf_ktime_get_ns();
	stamp->state = is_preempted ? 0 : task->__state;
}

static __always_inline void note_waking(struct task_struct *task)
{
	const struct router_control *control = current_control();
	struct task_struct *waker = bpf_get_current_task_btf();
	struct stamp *stamp = stamp_of(task);

	if (!stamp || !control)
		return;
	stamp->woken_at = bpf_ktime_get_ns();
	stamp->state = task->__state;
	stamp->waker_tid = 0;
	stamp->by_interrupt = count_interrupts(0) != 0;
	if (stamp->by_interrupt)
		return;

	bpf_get_current_comm(stamp->waker, sizeof(stamp->waker));
	if (stamp->woken_at - stamp->left_at > WORTH_AN_ID)
		stamp->waker_tid = id_in_namespace(BPF_CORE_READ(waker, thread_pid), control);
}

/* A short time counts as @threshold, with just the chance that makes it right on average. */
static __always_inline __u64 sample_by_length(__u64 length, __u32 threshold, __u32 chance)
{
	if (length >= threshold)
		return length;
	return ((__u64)chance * threshold >> 32) < length ? threshold : 0;
}

static __always_inline void read_call(struct task_struct *task, struct routed_wait *wait)
{
	struct pt_regs *registers = user_registers(task);
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = 0;

	if (bpf_core_field_exists(registers->orig_ax)) {
		wait->call = (__s32)BPF_CORE_READ(registers, orig_ax);
		wait->argument = BPF_CORE_READ(registers, di);
	} else {
		wait->call = BPF_CORE_READ(registers, syscallno);
		wait->argument = BPF_CORE_READ(registers, orig_x0);
	}
	if (wait->argument < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(void *),
				      BPF_CORE_READ(table, fd) + wait->argument);
	wait->file_mode = BPF_CORE_READ(file, f_inode, i_mode);
}

/* False if the wait that has just ended is not to be kept. */
static __always_inline bool measure_wait(struct task_struct *task,
					 const struct router_control *control,
					 struct routed_wait *wait)
{
	struct stamp *stamp = stamp_of(task);

	if (!stamp || stamp->left_at == STAMP_RUNNING)
		return false;

	__u64 now = bpf_ktime_get_ns(), left_at = stamp->left_at ?: control->waits_began;
	bool has_waker = stamp->woken_at > left_at;
	/* A thread that was preempted, or woken before it had left, has only been queued. */
	__u64 woken_at = has_waker ? stamp->woken_at : left_at;

	/* The kernel does not run the hook for every waking. A sleep is a sleep all the same. */
	if (!stamp->woken_at && stamp->state)
		woken_at = now;
	stamp->left_at = STAMP_RUNNING;
	stamp->woken_at = 0;
	if (!control->waits_began || now < left_at)
		return false;
	wait->blocked = sample_by_length(woken_at - left_at, control->wait_threshold,
					 bpf_get_prandom_u32());
	wait->queued =
		sample_by_length(now - woken_at, control->wait_threshold, bpf_get_prandom_u32());
	if (!wait->blocked && !wait->queued)
		return false;
	wait->since_waking = now - woken_at;
	wait->is_uninterruptible =
		(stamp->state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
	if (!has_waker)
		return true;
	wait->waker_tid = stamp->waker_tid;
	wait->by_interrupt = stamp->by_interrupt;
	__builtin_memcpy(wait->waker, stamp->waker, sizeof(wait->waker));
	return true;
}
