/*
 * Sends a process's arguments with its first sample of each poll, and whenever they have changed. A
 * compiler is gone before /proc could be read, and a server's title tells of one moment only.
 */
#pragma once

#include "capture/bpf/python.h"

#define TITLE_WORDS 32

/* NOLINTBEGIN(performance-no-int-to-ptr): the addresses are the process's. */
/* Gives the size, or 0 if there is nothing new. @to must be aligned, and have MAX_ROUTED_CMDLINE
 * bytes. */
static __always_inline __u32 copy_cmdline(struct task_struct *task, __u32 pid,
					  const struct router_control *control, __u64 *to)
{
	__u64 start = BPF_CORE_READ(task, mm, arg_start),
	      size = BPF_CORE_READ(task, mm, arg_end) - start;
	__u64 mark = python_mix(start, (__u64)pid << 32 | control->generation);
	__u64 *sent = array_entry(&cmdlines_sent, pid % TASK_CACHE_SLOTS);
	char last = 0;

	if (!sent || !start || !size)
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
	if (*sent == mark)
		return 0;
	*sent = mark;
	return size;
}
/* NOLINTEND(performance-no-int-to-ptr) */
