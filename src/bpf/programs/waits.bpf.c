/*
 * Samples waits by their length. A thread is stamped when it leaves its CPU and when it is woken.
 * When it runs again, its stack is still that of the wait, so only then is anything costly done,
 * and only for the waits that are kept.
 */
#include <asm/unistd.h>

#include "bpf/programs/cmdline.h"
#include "bpf/programs/files.h"
#include "bpf/programs/report_walkers.h"
#include "bpf/programs/run_queues.h"
#include "bpf/programs/wakers.h"

#define TASK_UNINTERRUPTIBLE 2
#define TASK_NOLOAD 0x400
/* Counting each would make the CPUs fight over the count. */
#define HITS_PER_COUNT 64
#define STAMP_RUNNING 1

struct stamp {
	__u64 left_at;	/* This is 0 if that was before the start, or STAMP_RUNNING. */
	__u64 woken_at; /* This is 0 if no waking has been seen since it last came back. */
	__u32 state;
	/* Its last wait, on a futex, has timed out. If it tries again, who ends that is of
	 * interest. */
	bool keeps_next;
	__u8 ending;
	struct reported_thread waker;
	struct queueing queueing;
};

/* Only this side uses task storage; see maps.h for the rule on locks. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct stamp);
} stamps SEC(".maps");

DEFINE_MAP(cgroups, BPF_MAP_TYPE_CGROUP_ARRAY, 1, __u32, __u32);

static __always_inline struct stamp *stamp_of(void *task)
{
	return bpf_task_storage_get(&stamps, task, 0, 0);
}

/* This allocates, so it must not be called from a hook of the scheduler; see maps.h. */
static __always_inline struct stamp *create_stamp(void *task)
{
	return bpf_task_storage_get(&stamps, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

SEC("tp_btf/task_newtask") int stamp_new_task(void **arguments)
{
	struct stamp *stamp = create_stamp(arguments[0]);

	/* What comes before its first run is no wait that began on a CPU. */
	if (stamp)
		stamp->left_at = STAMP_RUNNING;
	return 0;
}

/* An iterator's context has the task in its second word. */
SEC("iter/task") int stamp_old_task(void **iterator)
{
	void *task = iterator[1];

	if (task && !is_kernel_thread(task))
		create_stamp(task);
	return 0;
}

SEC("tp_btf/sched_waking") int note_waking(void **arguments)
{
	struct stamp *stamp = stamp_of(arguments[0]);

	if (!stamp)
		return 0;
	stamp->woken_at = bpf_ktime_get_ns();
	/* The state of a wait that began before the start is known only now. */
	if (!stamp->left_at)
		stamp->state = kernel_read(__u32, arguments[0], TASK_STATE);
	stamp->ending = ENDING_UNKNOWN;
	if (stamp->left_at == STAMP_RUNNING)
		return 0;
	begin_queueing(&stamp->queueing, arguments[0], false);
	if (stamp->keeps_next || weight_of_time(stamp->left_at, stamp->woken_at))
		stamp->ending = find_waker(&stamp->waker);
	return 0;
}

SEC("tp_btf/sched_switch") int note_leaving(void **arguments)
{
	bool is_preempted = (__u8)(__u64)arguments[0];
	struct stamp *stamp = stamp_of(arguments[1]);
	__u64 now = bpf_ktime_get_ns();

	note_switch(arguments[1], arguments[2], now);
	if (!stamp)
		return 0;
	stamp->left_at = now;
	stamp->state = is_preempted ? 0 : kernel_read(__u32, arguments[1], TASK_STATE);
	stamp->queueing.cpu = bpf_get_smp_processor_id();
	if (!stamp->state)
		begin_queueing(&stamp->queueing, arguments[1], true);
	return 0;
}

SEC("tp_btf/sched_migrate_task") int note_migration(void **arguments)
{
	struct stamp *stamp = stamp_of(arguments[0]);

	if (stamp)
		note_move(&stamp->queueing, (__u64)arguments[1],
			  stamp->woken_at > stamp->left_at ? stamp->woken_at : stamp->left_at,
			  bpf_ktime_get_ns());
	return 0;
}

static __always_inline void read_call(void *task, struct wait_report *wait)
{
	static const char symbol_format[] = "%ps";

	wait->call = (__s32)user_register(task, REGS_CALL);
	wait->is_32_bit = !((user_register(task, REGS_SP) | user_register(task, REGS_PC)) >> 32);
	wait->arguments[0] = user_register(task, REGS_ARGUMENT_0);
	wait->arguments[1] = user_register(task, REGS_ARGUMENT_1);
	wait->arguments[2] = user_register(task, REGS_ARGUMENT_2);
	wait->pc = user_register(task, REGS_PC);
	if (wait->call != __NR_restart_syscall)
		return;

	__u64 function = kernel_word(task, TASK_RESTART_FUNCTION);

	bpf_snprintf(wait->resumed_function, sizeof(wait->resumed_function), symbol_format,
		     &function, sizeof(function));
}

/* A wait that has just ended. */
struct wait_times {
	struct sampled_time blocked, queued;
	__u64 end;
	bool has_waker;
};

/* Returns false if the wait is not to be kept. */
static __always_inline bool measure_wait(struct stamp *stamp, struct wait_times *times)
{
	__u64 now = times->end = bpf_ktime_get_ns();
	__u64 left_at = stamp->left_at ? stamp->left_at : control.waits_began;

	times->has_waker = stamp->woken_at > left_at;

	/* A thread that was preempted, or woken before it had left, has only been queued. */
	__u64 woken_at = times->has_waker ? stamp->woken_at : left_at;

	/* The kernel does not run the hook for every waking. A sleep is a sleep all the same. */
	if (!stamp->woken_at && stamp->state)
		woken_at = now;
	stamp->left_at = STAMP_RUNNING;
	stamp->woken_at = 0;
	if (!control.waits_began || now < left_at)
		return false;
	times->blocked.length = woken_at - left_at;
	times->blocked.weight =
		stamp->keeps_next ? times->blocked.length : weight_of_time(left_at, woken_at);
	stamp->keeps_next &= !times->blocked.length;
	times->queued.length = now - woken_at;
	times->queued.weight = weight_of_time(woken_at, now);
	return times->blocked.weight || times->queued.weight;
}

static __always_inline void add_report(struct draft *draft, void *task, struct stamp *stamp,
				       const struct wait_times *times)
{
	struct wait_report *wait = next_item(draft);

	__builtin_memset(wait, 0, sizeof(*wait));
	end_item(draft, ITEM_WAIT_REPORT, sizeof(*wait));
	wait->blocked = times->blocked;
	wait->queued = times->queued;
	wait->is_uninterruptible =
		(stamp->state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
	wait->ending = times->has_waker ? stamp->ending : ENDING_UNKNOWN;
	wait->waker = stamp->waker;
	wait->signals = (kernel_word(task, TASK_PENDING_SIGNALS) |
			 kernel_word(kernel_pointer(task, TASK_SIGNAL), SIGNAL_PENDING_SIGNALS)) &
			~kernel_word(task, TASK_BLOCKED_SIGNALS);
	read_call(task, wait);
	find_obstacle(&stamp->queueing, times->end, wait);
	if (!wait->blocked.weight)
		return;
	stamp->keeps_next = wait->ending == ENDED_BY_TIMER && wait->call == __NR_futex &&
			    wait->blocked.length >= control.wait_threshold;
	if (wait->call == __NR_futex && wait->ending != ENDED_BY_THREAD && may_read_arguments())
		bpf_probe_read_user(wait->lock, sizeof(wait->lock),
				    (const void *)wait->arguments[0]);
	add_file(draft, task, wait);
}

static __always_inline int report_wait(void *context, void *walkers)
{
	void *task = bpf_get_current_task_btf();
	struct stamp *stamp = stamp_of(task);
	struct wait_times times;
	struct stack_quota quota;

	if (!stamp || stamp->left_at == STAMP_RUNNING || !measure_wait(stamp, &times))
		return 0;

	struct draft *draft = array_entry(&drafts, 0);
	const void *mm = kernel_pointer(task, TASK_MM);
	__u32 pid = current_process_id(task);

	if (!draft || !mm || is_kernel_thread(task) || !find_quota(task, pid, &quota))
		return 0;
	if (settings.is_of_cgroup && bpf_current_task_under_cgroup(&cgroups, 0) != 1)
		return 0;
	begin_draft(draft, pid, 0);
	choose_output(draft, task, mm, quota);
	add_report(draft, task, stamp, &times);
	add_cmdline(draft, mm);
	call_walkers(context, walkers, 0);
	return finish_report(context, draft);
}

/* The loader attaches one of these two. The tracepoint came with Linux 6.15. */
SEC("raw_tp") int ptop_wait(void *context)
{
	return report_wait(context, &tracepoint_walkers);
}

SEC("kprobe") int ptop_wait_by_kprobe(void *context)
{
	if (bpf_get_prandom_u32() % HITS_PER_COUNT == 0)
		__sync_fetch_and_add(&control.kprobe_hits, HITS_PER_COUNT);
	return report_wait(context, &kprobe_walkers);
}
