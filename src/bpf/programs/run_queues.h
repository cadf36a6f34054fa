/* Tells what kept a runnable thread from its CPU: another thread, its cgroup's quota, or steal. */
#pragma once

#include "bpf/programs/wait_sampling.h"

#define PF_IDLE 2

/* It fills whole cache lines, since its CPU writes it at each switch. */
struct run_queue {
	const void *current;
	__u64 switched_at;

	/* These are of the last run of a task that included a moment at which waits are sampled. */
	struct reported_thread holder;
	__u64 steal_time; /* This is the kernel's running total. */
	__u64 stolen, elapsed, sampled_at;
	bool was_idle;
} __attribute__((aligned(128)));

/* The loader sets how many there are. Other CPUs read them too. */
DEFINE_MAP(run_queues, BPF_MAP_TYPE_ARRAY, 0, __u32, struct run_queue);

/* What is noted of a thread while it is runnable. */
struct queueing {
	const void *group_queue; /* This is the cfs_rq of its cgroup on its CPU. */
	__u64 throttled_time;	 /* This is that one's running total. */
	__u32 cpu;
	bool is_throttled;

	/* A thread that is moved to another CPU has waited for the one that it comes from. */
	__u64 moved_at;
	__u32 moved_from;
	struct reported_thread holder_before;
};

static __always_inline bool is_idle_task(const void *task)
{
	return kernel_read(__u32, task, TASK_FLAGS) & PF_IDLE;
}

static __always_inline void note_switch(const void *previous, const void *next, __u64 now)
{
	struct run_queue *queue = array_entry(&run_queues, bpf_get_smp_processor_id());

	if (!queue)
		return;

	bool is_sampled = weight_of_time(queue->switched_at, now);

	queue->current = next;
	queue->switched_at = now;
	if (!is_sampled)
		return;
	identify(previous, &queue->holder);
	queue->was_idle = is_idle_task(previous);
	if (!has_field(RUN_QUEUE_STEAL_TIME) || !has_field(GROUP_QUEUE_RUN_QUEUE))
		return;

	const void *group_queue = kernel_pointer(previous, TASK_GROUP_QUEUE);
	__u64 steal_time = kernel_word(kernel_pointer(group_queue, GROUP_QUEUE_RUN_QUEUE),
				       RUN_QUEUE_STEAL_TIME);

	queue->stolen = queue->sampled_at ? steal_time - queue->steal_time : 0;
	queue->steal_time = steal_time;
	queue->elapsed = now - queue->sampled_at;
	queue->sampled_at = now;
}

/* The thread has been woken, or has had to leave its CPU if it @is_preempted. */
static __always_inline void begin_queueing(struct queueing *queueing, const void *task,
					   bool is_preempted)
{
	queueing->moved_at = 0;
	if (!has_field(GROUP_QUEUE_THROTTLED_TIME))
		return;

	const void *group_queue = kernel_pointer(task, TASK_GROUP_QUEUE);

	queueing->group_queue = group_queue;
	queueing->throttled_time = kernel_word(group_queue, GROUP_QUEUE_THROTTLED_TIME);
	queueing->is_throttled =
		is_preempted && kernel_read(__u32, group_queue, GROUP_QUEUE_THROTTLES);
}

/* The thread has been runnable @since. */
static __always_inline void note_move(struct queueing *queueing, __u32 cpu, __u64 since, __u64 now)
{
	const struct run_queue *queue = array_entry(&run_queues, queueing->cpu);

	if (queue && weight_of_time(since, now)) {
		queueing->moved_at = now;
		queueing->moved_from = queueing->cpu;
		queueing->holder_before = queue->holder;
		if (weight_of_time(queue->switched_at, now))
			identify(queue->current, &queueing->holder_before);
	}
	queueing->cpu = cpu;
}

static __always_inline bool was_throttled(const struct queueing *queueing, __u64 length)
{
	if (!has_field(GROUP_QUEUE_THROTTLED_TIME))
		return false;

	__u64 total = kernel_word(queueing->group_queue, GROUP_QUEUE_THROTTLED_TIME);

	return queueing->is_throttled || 2 * (total - queueing->throttled_time) > length;
}

/* The thread runs again. Its time on the run queue goes whole to what has caused most of it. */
static __always_inline void find_obstacle(const struct queueing *queueing, __u64 now,
					  struct wait_report *wait)
{
	const struct run_queue *queue = array_entry(&run_queues, bpf_get_smp_processor_id());
	__u64 length = wait->queued.length;

	wait->queue_cpu = bpf_get_smp_processor_id();
	if (!queue)
		return;
	if (was_throttled(queueing, length)) {
		wait->obstacle = OBSTACLE_QUOTA;
	} else if (queueing->moved_at && 2 * (now - queueing->moved_at) < length) {
		wait->queue_cpu = queueing->moved_from;
		wait->holder = queueing->holder_before;
	} else if (2 * queue->stolen > (queue->was_idle ? length : queue->elapsed)) {
		wait->obstacle = OBSTACLE_STEAL;
	} else if (queue->was_idle) {
		wait->obstacle = OBSTACLE_NONE;
	} else {
		wait->holder = queue->holder;
	}
}
