/*
 * Runs at each sample, and decides how much of the stack the kernel is to copy: nothing of a task
 * outside the target, only the top where frame pointers do, and else just what is in use. It hands
 * the sample, with any Python frames, to an event that copies that much.
 */
#include "capture/bpf/python.h"

enum { DROP_SAMPLE, KEEP_SAMPLE };

/* Whether it has been dealt with. The kernel counts a sample that a ring refuses as lost. */
static __always_inline bool send(void *context, struct scratch *scratch, __u32 tier,
				 const struct router_control *control)
{
	__u64 frames = scratch->sample.python_frames;

	if (frames > MAX_PYTHON_FRAMES)
		frames = MAX_PYTHON_FRAMES;

	__u64 size = sizeof(scratch->sample) + frames * sizeof(struct python_frame);

	if (!claim_room(control, tier, size))
		return false;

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
	if (bpf_get_prandom_u32() % FULL_SHARE >= grant->share)
		return 0;
	return tier_for(fits ? sample->stack_bytes : grant->bytes);
}

static __always_inline int route(struct bpf_perf_event_data *context, __u32 event, bool with_python)
{
	const struct router_control *control = bpf_map_lookup_elem(&controls, &(__u32){ 0 });
	struct scratch *scratch = bpf_map_lookup_elem(&scratches, &(__u32){ SCRATCH_OF_SAMPLES });
	struct task_struct *task = bpf_get_current_task_btf();

	if (!control || !scratch || !task->mm || task->flags & PF_KTHREAD)
		return KEEP_SAMPLE;

	__u32 pid = process_id(task, control);
	const struct copy_grant *grant = grant_of(task, pid, control);

	if (!grant)
		return KEEP_SAMPLE;
	scratch->sample = (struct routed_sample){ context->sample_period, event,
						  .stack_bytes = stack_in_use(task) };
	if (with_python)
		add_python_frames(scratch, task, pid, control);
	if (control->takes_only_python && !scratch->sample.python_frames)
		return KEEP_SAMPLE;
	if (send(context, scratch, choose_tier(&scratch->sample, grant, control), control))
		return DROP_SAMPLE;
	return KEEP_SAMPLE;
}

/*
 * A program cannot ask which event it is on, so each event has its own. Those without Python read
 * no user memory, and load on older kernels.
 */
#define ROUTERS(event)                                                                             \
	SEC("perf_event") int route_##event(struct bpf_perf_event_data *context)                   \
	{                                                                                          \
		return route(context, event, false);                                               \
	}                                                                                          \
	SEC("perf_event") int route_python_##event(struct bpf_perf_event_data *context)            \
	{                                                                                          \
		return route(context, event, true);                                                \
	}

ROUTERS(0)
ROUTERS(1)
ROUTERS(2)
ROUTERS(3)

const char licence[] SEC("license") = "Dual MIT/GPL";
