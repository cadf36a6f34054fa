/*
 * Runs at each sample of one event. It leaves the sample alone where frame pointers do and there is
 * nothing to add. Otherwise it passes it, with its items, to an output that copies as much of the
 * stack as is in use. No memory of a task outside the target is ever copied.
 */
#include <linux/bpf_perf_event.h>

#include "bpf/programs/cmdline.h"

static __always_inline int sample_other_task(void *context, struct draft *draft, const void *task)
{
	/* Only an event whose copies are adapted takes the top of any task's stack. */
	if (!settings.adapts_copies)
		return KEEP_SAMPLE;
	/* A new process that has lost its parent may still turn out to be the target's. */
	if (!control.sees_other_tasks && process_start_time(task) < settings.began)
		return DROP_SAMPLE;
	draft->output = OUTPUT_NO_STACK;

	struct ring_use *use = ring_with_room(draft->output);

	if (use)
		send_draft(context, draft, use);
	return DROP_SAMPLE;
}

/*
 * The kernel copies from the stack pointer up, but OpenSSL's SHA-2 keeps the address of its frame
 * just below that. In other code the word is seldom such an address, and is then not sent.
 */
static __always_inline void add_word_below_stack(struct draft *draft, void *task)
{
	if (!settings.may_read_users || draft->output < FIRST_COPYING_OUTPUT)
		return;

	__u64 sp = user_register(task, REGS_SP), word = 0;

	bpf_probe_read_user(&word, sizeof(word), (const void *)sp - sizeof(word));
	if (word - sp >= LARGEST_COPY)
		return;
	*(__u64 *)next_item(draft) = word;
	end_item(draft, ITEM_WORD_BELOW_STACK, sizeof(word));
}

SEC("perf_event") int ptop_sample(struct bpf_perf_event_data *context)
{
	struct draft *draft = array_entry(&drafts, 0);
	void *task = bpf_get_current_task_btf(), *mm = kernel_pointer(task, TASK_MM);
	struct stack_quota quota;

	if (!draft || !mm || is_kernel_thread(task))
		return KEEP_SAMPLE;
	begin_draft(draft, current_process_id(task), context->sample_period);
	if (!find_quota(task, draft->pid, &quota))
		return sample_other_task(context, draft, task);
	choose_output(draft, task, mm, quota);
	if (draft->output != settings.plain_output) {
		struct ring_use *use = ring_with_room(draft->output);

		/* To drop this sample while plain ones are kept would skew the shares. */
		if (!use)
			return KEEP_SAMPLE;

		__u32 stride = choose_stride(use, quota.policy);

		if (!is_chosen(use, stride))
			return DROP_SAMPLE;
		overflow_of(draft)->stride = stride;
		overflow_of(draft)->period *= stride;
	}
	add_word_below_stack(draft, task);
	add_cmdline(draft, mm);
	call_walkers(context, &sample_walkers, 0);
	return finish_sample(context, draft);
}
