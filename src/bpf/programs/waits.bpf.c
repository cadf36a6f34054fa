/*
 * Samples waits by their length. A thread is stamped when it leaves its CPU and when it is woken.
 * When it runs again, its stack is still that of the wait, so only then is anything costly done,
 * and only for the waits that are kept.
 */
#include <asm/unistd.h>

#include "bpf/programs/cmdline.h"

#define TASK_UNINTERRUPTIBLE 2
#define TASK_NOLOAD 0x400
/* Finding a waker's id takes a while, which a thread that waits so long can afford. */
#define WORTH_AN_ID 50000
/* Counting each would make the CPUs fight over the count. */
#define HITS_PER_COUNT 64
#define STAMP_RUNNING 1

struct stamp {
	__u64 left_at;	/* This is 0 if that was before the start, or STAMP_RUNNING. */
	__u64 woken_at; /* This is 0 if no waking has been seen since it last came back. */
	__u32 state, waker_tid, by_interrupt;
	char waker[16];
};

/* Only this side uses task storage; see maps.h for the rule on locks. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct stamp);
} stamps SEC(".maps");

/* How many interrupts each CPU is serving. A timer's wake-up is not the work of whoever runs. */
DEFINE_MAP(interrupts, BPF_MAP_TYPE_PERCPU_ARRAY, 1, __u32, __u32);
DEFINE_MAP(cgroups, BPF_MAP_TYPE_CGROUP_ARRAY, 1, __u32, __u32);
/* A wait goes on in one of these, once an interpreter has been met. */
DEFINE_MAP(wait_walker, BPF_MAP_TYPE_PROG_ARRAY, 1, __u32, __u32);
DEFINE_MAP(kprobe_walker, BPF_MAP_TYPE_PROG_ARRAY, 1, __u32, __u32);

static __always_inline struct stamp *stamp_of(void *task)
{
	return bpf_task_storage_get(&stamps, task, 0, 0);
}

/* This allocates, so it must not be called from a hook of the scheduler; see maps.h. */
static __always_inline struct stamp *create_stamp(void *task)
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

/* Of each pair the end comes first, and so is attached first, so that none stays open. */
#define INTERRUPT_HOOKS(kind)                                                                      \
	SEC("tp_btf/" #kind "_exit") int kind##_exit(void *context)                                \
	{                                                                                          \
		count_interrupts(-1);                                                              \
		return 0;                                                                          \
	}                                                                                          \
	SEC("tp_btf/" #kind "_entry") int kind##_entry(void *context)                              \
	{                                                                                          \
		count_interrupts(1);                                                               \
		return 0;                                                                          \
	}

INTERRUPT_HOOKS(irq_handler)
INTERRUPT_HOOKS(hrtimer_expire)
INTERRUPT_HOOKS(softirq)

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
	stamp->waker_tid = 0;
	stamp->by_interrupt = count_interrupts(0) != 0;
	if (stamp->by_interrupt)
		return 0;
	bpf_get_current_comm(stamp->waker, sizeof(stamp->waker));
	if (stamp->woken_at - stamp->left_at > WORTH_AN_ID)
		stamp->waker_tid = thread_id(bpf_get_current_task_btf());
	return 0;
}

SEC("tp_btf/sched_switch") int note_leaving(void **arguments)
{
	bool is_preempted = (__u8)(__u64)arguments[0];
	struct stamp *stamp = stamp_of(arguments[1]);

	if (!stamp)
		return 0;
	stamp->left_at = bpf_ktime_get_ns();
	stamp->state = is_preempted ? 0 : kernel_read(__u32, arguments[1], TASK_STATE);
	return 0;
}

/* A short time weighs as much as the threshold, with just the chance that makes that right. */
static __always_inline struct sampled_time sample_by_length(__u64 length)
{
	__u64 threshold = control.wait_threshold;
	struct sampled_time time = { .length = length, .weight = length };

	if (length < threshold)
		time.weight = (bpf_get_prandom_u32() * threshold >> 32) < length ? threshold : 0;
	return time;
}

static __always_inline void read_call(void *task, struct wait_report *wait)
{
	static const char symbol_format[] = "%ps";
	const void *table = kernel_pointer(kernel_pointer(task, TASK_FILES), FILES_TABLE);
	void *file = 0;

	wait->call = (__s32)user_register(task, REGS_CALL);
	wait->is_32_bit = !((user_register(task, REGS_SP) | user_register(task, REGS_PC)) >> 32);
	wait->arguments[0] = user_register(task, REGS_ARGUMENT_0);
	wait->arguments[1] = user_register(task, REGS_ARGUMENT_1);
	wait->arguments[2] = user_register(task, REGS_ARGUMENT_2);
	if (wait->arguments[0] < kernel_read(__u32, table, FDTABLE_SIZE))
		bpf_probe_read_kernel(&file, sizeof(file),
				      (void **)kernel_pointer(table, FDTABLE_FILES) +
					      wait->arguments[0]);
	wait->file_mode = kernel_read(__u16, kernel_pointer(file, FILE_INODE), INODE_MODE);
	if (wait->call != __NR_restart_syscall)
		return;

	__u64 function = kernel_word(task, TASK_RESTART_FUNCTION);

	bpf_snprintf(wait->resumed_function, sizeof(wait->resumed_function), symbol_format,
		     &function, sizeof(function));
}

/* Returns false if the wait that has just ended is not to be kept. */
static __always_inline bool measure_wait(void *task, struct wait_report *wait)
{
	struct stamp *stamp = stamp_of(task);

	if (!stamp || stamp->left_at == STAMP_RUNNING)
		return false;

	__u64 now = bpf_ktime_get_ns();
	__u64 left_at = stamp->left_at ? stamp->left_at : control.waits_began;
	bool has_waker = stamp->woken_at > left_at;
	/* A thread that was preempted, or woken before it had left, has only been queued. */
	__u64 woken_at = has_waker ? stamp->woken_at : left_at;

	/* The kernel does not run the hook for every waking. A sleep is a sleep all the same. */
	if (!stamp->woken_at && stamp->state)
		woken_at = now;
	stamp->left_at = STAMP_RUNNING;
	stamp->woken_at = 0;
	if (!control.waits_began || now < left_at)
		return false;
	wait->blocked = sample_by_length(woken_at - left_at);
	wait->queued = sample_by_length(now - woken_at);
	if (!wait->blocked.weight && !wait->queued.weight)
		return false;
	wait->is_uninterruptible =
		(stamp->state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
	if (!has_waker)
		return true;
	wait->waker_tid = stamp->waker_tid;
	wait->by_interrupt = stamp->by_interrupt;
	__builtin_memcpy(wait->waker, stamp->waker, sizeof(wait->waker));
	return true;
}

static __always_inline int report_wait(void *context, void *walker)
{
	void *task = bpf_get_current_task_btf();
	struct wait_report wait = {};
	struct stack_quota quota;

	if (!measure_wait(task, &wait))
		return 0;

	struct draft *draft = array_entry(&drafts, SIDE_OF_WAITS);
	const void *mm = kernel_pointer(task, TASK_MM);
	__u32 pid = current_process_id(task);

	if (!draft || !mm || is_kernel_thread(task) || !find_quota(task, pid, &quota))
		return 0;
	if (settings.is_of_cgroup && bpf_current_task_under_cgroup(&cgroups, 0) != 1)
		return 0;
	read_call(task, &wait);
	begin_draft(draft, pid, 0);
	choose_output(draft, task, mm, quota);
	*(struct wait_report *)next_item(draft) = wait;
	end_item(draft, ITEM_WAIT_REPORT, sizeof(wait));
	add_cmdline(draft, mm);
	bpf_tail_call(context, walker, 0);
	return finish_wait(context, draft);
}

/* The loader attaches one of these two. The tracepoint came with Linux 6.15. */
SEC("raw_tp") int ptop_wait(void *context)
{
	return report_wait(context, &wait_walker);
}

SEC("kprobe") int ptop_wait_by_kprobe(void *context)
{
	if (bpf_get_prandom_u32() % HITS_PER_COUNT == 0)
		__sync_fetch_and_add(&control.kprobe_hits, HITS_PER_COUNT);
	return report_wait(context, &kprobe_walker);
}
