/*
 * Samples the pages that the kernel gives to processes when they first touch their memory, and sees
 * each go back. It follows the pages themselves and not their addresses. So it also sees populated
 * maps, which take no fault, and mremap means nothing to it.
 */
#include "bpf/programs/allocations.h"

#define PF_EXITING 4

/* These flags of the page allocator have kept their values in every kernel that has our helpers. */
#define GFP_FOR_USERS 0xa /* __GFP_HIGHMEM and __GFP_MOVABLE */
#define GFP_ZERO 0x100
#define GFP_NO_RESERVES 0x80000 /* __GFP_NOMEMALLOC */

DEFINE_MAP(cgroups, BPF_MAP_TYPE_CGROUP_ARRAY, 1, __u32, __u32);

/*
 * A page that is asked for empty is no copy after a fork, and holds no file and nothing from swap.
 * A transparent huge page is cleared afterwards, and is known by doing without the reserves.
 */
static __always_inline bool is_first_touch(__u32 order, __u32 flags)
{
	if ((flags & GFP_FOR_USERS) != GFP_FOR_USERS)
		return false;
	return flags & GFP_ZERO || (order && flags & GFP_NO_RESERVES);
}

static __always_inline bool is_of_target(void *task, __u32 pid, struct stack_quota *quota)
{
	if (is_kernel_thread(task) || !find_quota(task, pid, quota))
		return false;
	return !settings.is_of_cgroup || bpf_current_task_under_cgroup(&cgroups, 0) == 1;
}

/*
 * A huge page may be split and go back piece by piece. One of its small pages, picked at random,
 * stands for it, so that what is counted is on average what is left.
 */
static __always_inline __u64 small_page_of(__u64 first, __u32 order)
{
	__u64 index = key_of(0, first) >> 16 & ((1ull << (order & 31)) - 1);

	return first + index * settings.offsets[PAGE_STRUCT_SIZE];
}

SEC("raw_tp/mm_page_alloc") int ptop_page_alloc(__u64 *arguments)
{
	__u32 order = arguments[1], flags = arguments[2];
	struct stack_quota quota;

	if (!arguments[0] || !is_first_touch(order, flags))
		return 0;

	void *task = bpf_get_current_task_btf();
	__u32 pid = current_process_id(task);
	__u64 small_page = small_page_of(arguments[0], order), key = key_of(0, small_page);

	if (control.noted_thread && thread_id(task) == control.noted_thread)
		control.noted_page = arguments[0];
	/* The kernel skips a program that is running already, so a release can have been missed. */
	release(key, RELEASED_BY_REUSE);
	if (!kernel_pointer(task, TASK_MM) || !is_of_target(task, pid, &quota))
		return 0;

	__u64 place = mix(mix(pid, user_register(task, REGS_PC)), user_register(task, REGS_SP));
	struct choice choice = choose_allocation(place, (__u64)settings.page_size << order);

	choice.small_page = order ? small_page : 0;
	return choice.bytes ? report_allocation(arguments, &tracepoint_walkers, key, choice, quota)
			    : 0;
}

static __always_inline bool is_oom_victim(const void *task)
{
	return kernel_pointer(kernel_pointer(task, TASK_SIGNAL), SIGNAL_OOM_MM);
}

static __always_inline bool is_oom_reaper(const void *task)
{
	/* These are the first eight letters of its name. */
	const __u64 name = 0x706165725f6d6f6f;

	return is_kernel_thread(task) && kernel_word(task, TASK_COMM) == name;
}

static __always_inline enum release_cause cause_of_release(void)
{
	void *task = bpf_get_current_task_btf();

	if (is_oom_victim(task) || is_oom_reaper(task))
		return RELEASED_BY_OOM_KILL;
	return kernel_read(__u32, task, TASK_FLAGS) & PF_EXITING ? RELEASED_BY_EXIT
								 : RELEASED_BY_FREE;
}

SEC("raw_tp/mm_page_free") int ptop_page_free(__u64 *arguments)
{
	__u64 key = key_of(0, small_page_of(arguments[0], arguments[1]));
	struct tracked_set *set = set_of(key);
	__u64 way = set ? find_way(set, key) : TRACKED_WAYS;

	if (set && way < TRACKED_WAYS)
		release_way(set, way, cause_of_release());
	return 0;
}

/* Each thread of a victim reports this, since any of them may be the last. */
SEC("raw_tp/sched_process_exit") int ptop_oom_kill(void *context)
{
	void *task = bpf_get_current_task_btf();
	__u32 pid = current_process_id(task);
	struct stack_quota quota;

	if (!is_oom_victim(task) || !is_of_target(task, pid, &quota))
		return 0;

	struct draft *draft = take_draft();

	if (!draft)
		return 0;
	begin_draft(draft, pid, 0);
	draft->output = OUTPUT_NO_STACK;
	end_item(draft, ITEM_OOM_KILL, 0);
	return finish_report(context, draft);
}
