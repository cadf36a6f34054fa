/*
 * Runs at the probes on a timed function or on an allocator. Each hit is counted, so that ptop's
 * guard knows what the process pays.
 */
#include "bpf/probe_abi.h"
#include "bpf/programs/allocations.h"

#define PENDING_SLOTS 16384
/* This is a few seconds of hits for a process that pays what the guard allows. */
#define HITS_SIZE (8 << 20)
#define FORKS_SIZE (1 << 16)

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, PROBE_COUNT_SLOTS);
	__type(key, __u32);
	__type(value, struct probe_counts);
} counts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, HITS_SIZE);
} hits SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, FORKS_SIZE);
} forks SEC(".maps");

/* Only ptop changes this; see maps.h for the rule on locks. */
DEFINE_MAP(probed, BPF_MAP_TYPE_HASH, MAX_PROBED_PROCESSES, __u32, __u8);

/* What the entry of an allocating function leaves for its return. */
struct pending_call {
	__u64 frame; /* This is a hash of the thread, its stack pointer and its return address. */
	struct choice choice;
	__u64 block_address;	/* The block will be stored here. It is 0 if it is the result. */
	__u64 old_key, old_way; /* These are of the block that stays if a realloc fails. */
};

DEFINE_MAP(pending_calls, BPF_MAP_TYPE_ARRAY, PENDING_SLOTS, __u32, struct pending_call);

static __always_inline __u64 user_word(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (const void *)address);
	return word;
}

static __always_inline __u64 return_address_of(void *task)
{
	if (has_field(REGS_LINK))
		return user_register(task, REGS_LINK) & CODE_ADDRESS_MASK;
	return user_word(user_register(task, REGS_SP));
}

/* Gives the cookie. */
static __always_inline union probe_cookie count_hit(void *context)
{
	union probe_cookie cookie = { .word = bpf_get_attach_cookie(context) };
	struct probe_counts *own = array_entry(&counts, cookie.slot);

	if (!own)
		return cookie;
	__sync_fetch_and_add(cookie.is_stepped ? &own->stepped : &own->emulated, 1);
	if (cookie.roles & PROBE_ENTRY && cookie.call != LIKE_FREE)
		__sync_fetch_and_add(&own->calls, 1);
	return cookie;
}

SEC("kprobe") int ptop_call(void *context)
{
	struct probe_hit hit = { .time = bpf_ktime_get_ns(), .cookie = count_hit(context) };
	void *task = bpf_get_current_task_btf();

	if (hit.cookie.only_counts)
		return 0;
	hit.pid = current_process_id(task);
	hit.tid = thread_id(task);
	hit.pc = user_register(task, REGS_PC);
	hit.sp = user_register(task, REGS_SP);
	hit.return_address = return_address_of(task);
	if (hit.cookie.is_go) {
		hit.goroutine = user_register(task, REGS_GOROUTINE);
		hit.depth = user_word(hit.goroutine + GO_STACK_TOP_OFFSET) - hit.sp;
	}
	if (bpf_ringbuf_output(&hits, &hit, sizeof(hit), BPF_RB_NO_WAKEUP))
		count_lost_report();
	return 0;
}

static __always_inline __u64 size_asked_for(enum allocator_call call, const __u64 *parameters)
{
	switch (call) {
	case LIKE_MALLOC:
		return parameters[0];
	case LIKE_CALLOC:
		return parameters[0] * parameters[1];
	case LIKE_POSIX_MEMALIGN:
		return parameters[2];
	case LIKE_REALLOCARRAY:
		return parameters[1] * parameters[2];
	default:
		return parameters[1];
	}
}

static __always_inline void enter_allocator(void *task, enum allocator_call call)
{
	__u64 ids = bpf_get_current_pid_tgid();
	const __u64 parameters[] = { user_register(task, REGS_FIRST_PARAMETER),
				     user_register(task, REGS_ARGUMENT_1),
				     user_register(task, REGS_ARGUMENT_2) };

	__u64 key = key_of(ids >> 32, parameters[0]), way = TRACKED_WAYS;
	__u64 size = size_asked_for(call, parameters);

	/* By its return, another thread could have been given the address. */
	if (call == LIKE_FREE || call == LIKE_REALLOC || call == LIKE_REALLOCARRAY)
		way = release(key, RELEASED_BY_FREE);
	if (call == LIKE_FREE)
		return;

	__u64 place = mix(mix(0, return_address_of(task)), user_register(task, REGS_SP));
	__u64 frame = mix(place, ids);
	struct pending_call *pending = array_entry(&pending_calls, frame % PENDING_SLOTS);

	if (!pending)
		return;
	/* One function may have jumped to another, and a size of 0 frees the block. */
	if (pending->frame != frame || pending->old_key != key)
		pending->old_way = size ? way : TRACKED_WAYS;
	pending->old_key = key;
	pending->frame = frame;
	pending->choice = choose_allocation(mix(place, ids >> 32), size);
	pending->block_address = call == LIKE_POSIX_MEMALIGN ? parameters[0] : 0;
}

/* Where one function of the allocator calls another, the outer one replaces the inner's sample. */
static __always_inline int leave_allocator(void *context, void *task, __u64 block)
{
	__u64 ids = bpf_get_current_pid_tgid();
	__u64 frame = mix(mix(mix(0, return_address_of(task)), user_register(task, REGS_SP)), ids);
	struct pending_call *pending = array_entry(&pending_calls, frame % PENDING_SLOTS);
	struct stack_quota quota;

	if (!pending || pending->frame != frame)
		return 0;
	pending->frame = 0;
	if (pending->block_address)
		block = (__u32)block ? 0 : user_word(pending->block_address);
	if (!block) {
		retain(pending->old_key, pending->old_way);
		return 0;
	}

	__u64 key = key_of(ids >> 32, block);

	release(key, RELEASED_BY_REUSE);
	if (!pending->choice.bytes || !find_quota(task, current_process_id(task), &quota))
		return 0;
	return report_allocation(context, &kprobe_walkers, key, pending->choice, quota);
}

SEC("kprobe") int ptop_allocator(void *context)
{
	union probe_cookie cookie = count_hit(context);
	void *task = bpf_get_current_task_btf();

	if (cookie.only_counts)
		return 0;
	if (cookie.roles & PROBE_ENTRY)
		enter_allocator(task, cookie.call);

	bool clears =
		cookie.roles & PROBE_JUMP_TO_MEMSET && !(__u32)user_register(task, REGS_ARGUMENT_1);

	if (!clears && !(cookie.roles & PROBE_RETURN))
		return 0;
	return leave_allocator(context, task,
			       clears ? user_register(task, REGS_FIRST_PARAMETER)
				      : user_register(task, REGS_RESULT));
}

/* A child has its parent's breakpoints but not its probes, so it needs its own at once. */
SEC("raw_tp/sched_process_fork") int ptop_fork(void **arguments)
{
	__u32 parent = process_id(arguments[0]), child = process_id(arguments[1]);

	if (child != parent && bpf_map_lookup_elem(&probed, &parent))
		bpf_ringbuf_output(&forks, &child, sizeof(child), 0);
	return 0;
}
