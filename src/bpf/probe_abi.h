/* What the programs on probes and ptop both know. It must compile for either side. */
#pragma once

#include <linux/types.h>

#include "record/probe_types.h"

#define MAX_PROBED_PROCESSES 256
/* The counts are by process, and the last are those of ptop's measurement on itself. */
#define PROBE_COUNT_SLOTS (MAX_PROBED_PROCESSES + 1)

/* The kernel gives this to the program at each hit. */
union probe_cookie {
	struct {
		__u16 slot; /* of the counts */
		__u8 roles; /* enum probe_role */
		__u8 call;  /* enum allocator_call */
		__u8 is_stepped, is_go, needs_return_sites;
		__u8 only_counts;
	};
	__u64 word;
};

/* The programs only ever add to these. */
struct probe_counts {
	__u64 emulated, stepped;
	__u64 calls; /* These are the hits that a return will follow. */
	__u64 rest_of_cache_line[5];
};

struct probe_hit {
	__u64 time, pc, sp;
	__u64 return_address;
	/* A goroutine's stack can move, but not the distance from its top. Both are 0 outside Go.
	 */
	__u64 goroutine, depth;
	union probe_cookie cookie;
	__u32 pid, tid;
};

/* A goroutine's structure begins with the two ends of its stack. */
#define GO_STACK_TOP_OFFSET 8
/* The bits above these may hold a signature. */
#define CODE_ADDRESS_MASK 0xffffffffffffull
