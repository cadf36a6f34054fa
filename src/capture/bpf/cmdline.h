/*
 * Sends a process's arguments with its first sample of each poll, and whenever they have changed. A
 * compiler is gone before /proc could be read, and a server's title tells of one moment only.
 */
#pragma once

#include "capture/bpf/python.h"

#define TITLE_WORDS 32

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_GRANTS);
	__type(key, __u32);
	__type(value, __u64);
} cmdlines_sent SEC(".maps");

/* NOLINTBEGIN(performance-no-int-to-ptr): the addresses are the process's. */
/* Gives the size, or 0 if there is nothing new. @to must be aligned, and have MAX_ROUTED_CMDLINE
 * bytes. */
static __always_inline __u32 copy_cmdline(struct task_struct *task, __u32 pid,
					  const struct router_control *control, __u64 *to)
{
	__u64 start = BPF_CORE_READ(task, mm, arg_start),
	      size = BPF_CORE_READ(task, mm, arg_end) - start;
	__u64 mark = start + control->generation;
	const __u64 *sent = bpf_map_lookup_elem(&cmdlines_sent, &pid);
	char last = 0;

	if (!start || !size)
		return 0;
	/* A title that has outgrown the arguments runs on to its first NUL, as the kernel reads it.
	 */
	bpf_probe_read_user(&last, 1, (const void *)(start + size - 1));
	if (last)
		size = bpf_probe_read_user_str(to, MAX_ROUTED_CMDLINE, (const void *)start);
	if (size > MAX_ROUTED_CMDLINE)
		size = MAX_ROUTED_CMDLINE;
	if (bpf_probe_read_user(to, size, (const void *)start))
		return 0;
	for (__u32 i = 0; i < TITLE_WORDS && i * sizeof(*to) < size; i++)
		mark = python_mix(mark, to[i]);
	if (sent && *sent == mark)
		return 0;
	bpf_map_update_elem(&cmdlines_sent, &pid, &mark, BPF_ANY);
	return size;
}
/* NOLINTEND(performance-no-int-to-ptr) */
