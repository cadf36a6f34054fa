/*
 * Sends a process's arguments with its first sample of each poll, and whenever they have changed. A
 * compiler is gone before /proc could be read, and a server's title tells of one moment only.
 */
#pragma once

#include "bpf/programs/draft.h"

/* Only so much is compared at each sample. */
#define TITLE_BYTES 256

/* Gives the size of the copy, or 0. */
static __always_inline __u64 copy_arguments(char *to, const char *start, __u64 size, __u32 limit)
{
	bool is_whole = size <= limit;

	if (!is_whole)
		size = limit;
	/* The barrier keeps the bounds on the register that the verifier follows. */
	asm volatile("" : "+r"(size));
	if (!size || size > limit || bpf_probe_read_user(to, size, start))
		return 0;
	/* A title that has outgrown the arguments runs on to its first NUL. */
	if (is_whole && to[(size - 1) & (limit - 1)])
		size = bpf_probe_read_user_str(to, limit, start);
	return size <= limit ? size : 0;
}

static __always_inline void add_cmdline(struct draft *draft, const void *mm)
{
	if (!settings.takes_cmdlines)
		return;

	const char *start = kernel_pointer(mm, MM_ARG_START);
	__u64 whole_size = kernel_word(mm, MM_ARG_END) - (__u64)start;
	__u64 *sent = array_entry(&cmdlines_sent, draft->pid % TASK_CACHE_SLOTS);
	__u64 hash = mix((__u64)start, (__u64)draft->pid << 32 | control.generation);
	char *copy = next_item(draft);
	__u64 size = copy_arguments(copy, start, whole_size, TITLE_BYTES);

	if (!sent || !size)
		return;
	*(__u64 *)&copy[size & (2 * TITLE_BYTES - 1)] = 0;
	for (__u32 at = 0; at < TITLE_BYTES && at < size; at += sizeof(hash))
		hash = mix(hash, *(__u64 *)&copy[at]);
	if (*sent == hash)
		return;
	*sent = hash;
	size = copy_arguments(copy, start, whole_size, MAX_BPF_CMDLINE);
	if (size)
		end_item(draft, ITEM_CMDLINE, size);
}
