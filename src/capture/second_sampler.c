/*
 * Stack copies for only some processes, where BPF cannot take them. Such a process gets a second
 * sampler on each of its threads.
 */
#include "capture/internal.h"

enum copy_method capture_copy_method(const struct capture *capture)
{
	if (capture->stacks != STACKS_AUTO)
		return COPIES_ON_REQUEST;
	if (capture->has_bpf_sampler)
		return COPIES_BY_BPF;
	/*
	 * Two samplers of each occurrence could not be told apart at the change from one to the
	 * other.
	 */
	vector_for_each(spec, &capture->events)
		if (!runs_while_idle(&spec->attr))
			return COPIES_ON_REQUEST;
	return COPIES_BY_SECOND_SAMPLER;
}

/* What cannot be had now is asked for again when the process is sampled. */
void second_samplers_begin(struct capture *capture)
{
	if (capture_copy_method(capture) != COPIES_BY_SECOND_SAMPLER)
		return;
	vector_for_each(pid, &capture->processes)
		if (failed(capture_add_sampler(capture, *pid, DEFAULT_STACK_BYTES)))
			return;
}

struct error *capture_add_sampler(struct capture *capture, int32_t pid, uint32_t bytes)
{
	assert(capture_copy_method(capture) != COPIES_BY_BPF);
	if (capture->stacks == STACKS_DWARF ||
	    map_get(&capture->copy_bytes_by_pid, (uint32_t)pid) >= bytes)
		return NULL;
	TRY(sampling_plan_second(capture, bytes));
	TRY(ring_sets_open_late(capture, FOR_STACK_COPIES));
	ring_sets_fit_copies(capture, bytes);
	TRY(target_attach_again(capture, pid,
				(struct attachment){ .purposes = PURPOSE(FOR_STACK_COPIES),
						     .sampler = ++capture->last_sampler,
						     .copy_bytes = bytes,
						     .is_late = capture->running }));
	return map_set(&capture->copy_bytes_by_pid, (uint32_t)pid, bytes);
}

bool capture_samplers_slow_switches(const struct capture *capture)
{
	return watches_cpus(capture);
}

struct error *capture_end_sampler(struct capture *capture, uint32_t sampler)
{
	assert(sampler);
	TRY(map_set(&capture->sampler_ends, sampler, capture_now(capture)));
	vector_for_each(attachment, &capture->attachments) {
		if (attachment->sampler != sampler)
			continue;
		attachment_switch(capture, attachment, false);
		attachment->gone = true;
		map_remove(&capture->copy_bytes_by_pid, (uint32_t)attachment->pid);
	}
	return NULL;
}

uint64_t capture_sampler_end(const struct capture *capture, uint32_t sampler)
{
	return map_get(&capture->sampler_ends, sampler) ?: UINT64_MAX;
}
