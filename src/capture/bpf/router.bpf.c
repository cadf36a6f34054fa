/*
 * Runs at each sample, and decides how much of the stack the kernel is to copy: nothing of a task
 * outside the target, only the top where frame pointers do, and else just what is in use. It hands
 * the sample, with any Python frames, to an event that copies that much.
 */
#include "capture/bpf/cmdline.h"
#include "capture/bpf/thinning.h"
#include "capture/bpf/waits.h"

/* Counting each would make the CPUs fight over the count. */
#define SWITCHES_PER_COUNT 64

enum { DROP_SAMPLE, KEEP_SAMPLE };

/* Puts the parts that not every sample has after its frames, and gives the size of the whole. */
static __always_inline __u64 complete(struct scratch *scratch, struct task_struct *task, __u32 pid,
				      enum side side, const struct routed_wait *wait,
				      const struct router_control *control, bool reads_user)
{
	if (reads_user)
		add_python_frames(scratch, task, pid, control, side);

	__u64 frames = scratch->sample.python_frames;

	if (frames > MAX_PYTHON_FRAMES)
		frames = MAX_PYTHON_FRAMES;

	char *end = (char *)&scratch->frames[frames];

	if (wait) {
		*(struct routed_wait *)end = *wait;
		end += sizeof(*wait);
	}
	if (reads_user && control->takes_cmdlines)
		scratch->sample.cmdline_size = copy_cmdline(task, pid, control, (__u64 *)end);
	return sizeof(scratch->sample) + frames * sizeof(struct python_frame) +
	       (wait ? sizeof(*wait) : 0) + scratch->sample.cmdline_size;
}

/* Whether it has been dealt with. The kernel counts a sample that a ring refuses as lost. */
static __always_inline bool send(void *context, struct scratch *scratch, __u64 size, __u32 tier,
				 struct ring_use *use, const struct router_control *control)
{
	/* The barrier keeps the bound on the register that the verifier follows. */
	asm volatile("" : "+r"(size));
	if (size > LARGEST_RAW_SIZE)
		return false;
	use->bytes += record_size(control, tier, size);

	long result = bpf_perf_event_output(context, &outputs,
					    bpf_get_smp_processor_id() * COPY_TIERS + tier,
					    &scratch->sample, size);

	return !result || result == -ENOSPC;
}

static __always_inline __u32 choose_tier(const struct routed_sample *sample,
					 const struct copy_grant *grant,
					 const struct router_control *control)
{
	bool fits = sample->stack_bytes && sample->stack_bytes <= LARGEST_COPY;

	if (control->takes_only_python)
		return tier_for(control->by_default.bytes);
	if (grant->policy == COPY_TOP_ONLY)
		return 0;
	return tier_for(fits ? sample->stack_bytes : grant->bytes);
}

static __always_inline int route(struct bpf_perf_event_data *context, __u32 event, bool with_python)
{
	const struct router_control *control = current_control();
	struct scratch *scratch = array_entry(&scratches, SIDE_OF_SAMPLES);
	struct task_struct *task = bpf_get_current_task_btf();

	if (!control || !scratch || !task->mm || task->flags & PF_KTHREAD)
		return KEEP_SAMPLE;

	__u32 pid = process_id(task, control);
	const struct copy_grant *grant = grant_of(task, pid, control);

	if (!grant)
		return KEEP_SAMPLE;
	scratch->sample = (struct routed_sample){ .period = context->sample_period,
						  .event = event,
						  .stride = 1,
						  .stack_bytes = stack_in_use(task) };

	__u32 tier = choose_tier(&scratch->sample, grant, control);
	struct ring_use *use = ring_with_room(control, tier);

	/*
	 * A full ring would drop this sample and keep the plain ones, which would skew the shares.
	 */
	if (!use)
		return KEEP_SAMPLE;
	if (tier && !control->takes_only_python) {
		__u32 stride = choose_stride(use, grant, control);

		if (!is_chosen(use, stride))
			return DROP_SAMPLE;
		scratch->sample.stride = stride;
		scratch->sample.period *= stride;
	}

	__u64 size = complete(scratch, task, pid, SIDE_OF_SAMPLES, 0, control, with_python);

	if (control->takes_only_python && size == sizeof(scratch->sample))
		return KEEP_SAMPLE;
	return send(context, scratch, size, tier, use, control) ? DROP_SAMPLE : KEEP_SAMPLE;
}

/* A wait has a start and an end, so it cannot stand for others. Only its copy can be given up. */
static __always_inline bool send_wait(void *context, struct scratch *scratch, __u64 size,
				      __u32 tier, const struct router_control *control)
{
	struct ring_use *use = ring_with_room(control, tier);

	if (!use || use->bytes > usual_room(control)) {
		tier = 0;
		use = ring_with_room(control, tier);
	}
	return use && send(context, scratch, size, tier, use, control);
}

static __always_inline int resume(void *context, bool with_python)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct router_control *control = current_control();
	struct routed_wait wait = {};

	if (!control || !measure_wait(task, control, &wait) || !task->mm ||
	    (control->is_of_cgroup && bpf_current_task_under_cgroup(&cgroups, 0) != 1))
		return 0;

	struct scratch *scratch = array_entry(&scratches, SIDE_OF_WAITS);
	__u32 pid = process_id(task, control);
	const struct copy_grant *grant = grant_of(task, pid, control);

	if (!grant || !scratch)
		return 0;
	read_call(task, &wait);
	scratch->sample = (struct routed_sample){ .stride = 1,
						  .stack_bytes = stack_in_use(task),
						  .is_wait = true };
	__u64 size = complete(scratch, task, pid, SIDE_OF_WAITS, &wait, control, with_python);

	if (!send_wait(context, scratch, size, choose_tier(&scratch->sample, grant, control),
		       control))
		__sync_fetch_and_add(&control->lost_waits, 1);
	return 0;
}

/* NOLINTBEGIN(performance-no-int-to-ptr): a tracepoint's arguments come as numbers. */
SEC("tp_btf/sched_switch") int leave_cpu(__u64 *arguments)
{
	note_leaving((struct task_struct *)arguments[1], (bool)arguments[0]);
	return 0;
}

SEC("tp_btf/sched_waking") int wake(__u64 *arguments)
{
	note_waking((struct task_struct *)arguments[0]);
	return 0;
}

SEC("tp_btf/task_newtask") int stamp_new_task(__u64 *arguments)
{
	struct stamp *stamp = create_stamp((struct task_struct *)arguments[0]);

	/* What comes before its first run is no wait that began on a CPU. */
	if (stamp)
		stamp->left_at = STAMP_RUNNING;
	return 0;
}
/* NOLINTEND(performance-no-int-to-ptr) */

SEC("iter/task") int stamp_old_task(struct bpf_iter__task *iterator)
{
	struct task_struct *task = iterator->task;

	if (task)
		create_stamp(task);
	return 0;
}

#define INTERRUPT_HOOKS(kind)                                                                      \
	SEC("tp_btf/" #kind "_entry") int kind##_entry(void *context)                              \
	{                                                                                          \
		count_interrupts(1);                                                               \
		return 0;                                                                          \
	}                                                                                          \
	SEC("tp_btf/" #kind "_exit") int kind##_exit(void *context)                                \
	{                                                                                          \
		count_interrupts(-1);                                                              \
		return 0;                                                                          \
	}

INTERRUPT_HOOKS(irq_handler)
INTERRUPT_HOOKS(hrtimer_expire)
INTERRUPT_HOOKS(softirq)

/* The tracepoint came with Linux 6.15. Before that, a costlier kprobe stands in. */
#define RESUMERS(name, with_python)                                                                \
	SEC("tp_btf/sched_exit_tp") int name(void *context)                                        \
	{                                                                                          \
		return resume(context, with_python);                                               \
	}                                                                                          \
	SEC("kprobe") int name##_by_kprobe(void *context)                                          \
	{                                                                                          \
		struct router_control *control = current_control();                                \
                                                                                                   \
		if (control && bpf_get_prandom_u32() % SWITCHES_PER_COUNT == 0)                    \
			__sync_fetch_and_add(&control->probed_switches, SWITCHES_PER_COUNT);       \
		return resume(context, with_python);                                               \
	}

RESUMERS(ptop_return_to_cpu, false)
RESUMERS(ptop_return_to_cpu_python, true)

/*
 * A program cannot ask which event it is on, so each event has its own. Those without Python read
 * no user memory, and load on older kernels.
 */
#define ROUTERS(event)                                                                             \
	SEC("perf_event") int ptop_route_##event(struct bpf_perf_event_data *context)              \
	{                                                                                          \
		return route(context, event, false);                                               \
	}                                                                                          \
	SEC("perf_event") int ptop_route_python_##event(struct bpf_perf_event_data *context)       \
	{                                                                                          \
		return route(context, event, true);                                                \
	}

ROUTERS(0)
ROUTERS(1)
ROUTERS(2)
ROUTERS(3)

const char licence[] SEC("license") = "Dual MIT/GPL";
