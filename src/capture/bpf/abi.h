/* What the BPF programs and ptop both know. It must compile for either side. */
#pragma once

#include "python/abi.h"

/* A sample goes to one of several events on its CPU, each of which copies so much of the stack. */
#define COPY_TIERS 8
#define SMALLEST_FULL_COPY 1024
/* A record has at most 65535 bytes, and the kernel wants a multiple of 8. */
#define LARGEST_COPY 65528

#define MAX_ROUTED_EVENTS 4
#define MAX_GRANTS 16384
#define MAX_STRIDE 65535
#define MAX_ROUTED_CMDLINE 4096

/* Which samples of a process get a copy of their whole stack. */
enum copy_policy {
	COPY_WITHIN_BUDGET, /* Beyond the budget, only some are kept, each with a longer period. */
	COPY_REGARDLESS,    /* The same, but only the room in the rings limits them. */
	COPY_TOP_ONLY,	    /* None does, as frame pointers are enough. */
};

struct copy_grant {
	__u32 policy;
	__u32 bytes; /* where the size of a stack cannot be told */
};

/* ptop writes this while the programs run. */
struct router_control {
	__u64 began;	     /* a child from before this is not the target's */
	__u32 pid_namespace; /* by its inode; all pids here are as it has them */
	__u32 takes_everyone;
	struct copy_grant by_default;
	__u32 top_bytes;
	__u32 takes_only_python; /* other samples have copies of their own */
	__u32 knows_interpreters, page_size, takes_cmdlines;
	__u32 budget_stride;   /* one in so many samples with copies fits the budget */
	__u32 max_ring_stride; /* and one in so many at least is kept while a ring has room */
	__u32 ring_room;       /* bytes for each CPU in each generation */
	__u32 generation;      /* counts the times that the rings have been drained */
	__u32 code_generation; /* a change has each code object defined again */

	__u64 waits_began;    /* 0 until all their programs run */
	__u32 wait_threshold; /* nanoseconds; shorter waits are kept by chance */
	__u32 is_of_cgroup;
	__u32 lost_waits, probed_switches; /* the programs count these, and ptop resets them */
};

/* The raw data of a routed sample. The kernel pads it to 4 more than a multiple of 8. */
struct routed_sample {
	__u64 period;
	__u16 event;
	__u16 stride;	     /* it stands for so many samples, and its period is that of them all */
	__u32 stack_bytes;   /* that are in use, or 0 if that is not known */
	__u16 python_frames; /* so many follow this */
	__u16 python_is_cut;
	__u16 is_wait;	    /* then a struct routed_wait */
	__u16 cmdline_size; /* and then so many bytes */
};

/* The times are nanoseconds, and one of the first two may be 0. */
struct routed_wait {
	__u64 blocked, queued, since_waking;
	__s64 call;
	__u64 argument;
	__u32 waker_tid;
	__u16 file_mode;
	__u8 is_uninterruptible, by_interrupt;
	char waker[16];
};

struct interpreter_file {
	__u64 inode, size;
};

static inline __u32 tier_bytes(__u32 tier, __u32 top_bytes)
{
	if (!tier)
		return top_bytes;
	return tier == COPY_TIERS - 1 ? LARGEST_COPY : SMALLEST_FULL_COPY << (tier - 1);
}
