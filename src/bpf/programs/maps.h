/*
 * The maps that all BPF programs share, and the rule that keeps them from locking up a CPU.
 *
 * With a PMU, the sampling programs run in an NMI, which can interrupt the programs on the
 * scheduler's hooks at any instruction. If the interrupted program holds a lock that the sampling
 * program then waits for, that CPU never runs again. Hence the rule:
 *
 *	A sampling program shares no lock with any other program.
 *
 * Sampling programs may share one among themselves and with ptop's system calls, since the kernel
 * starts none of them on a CPU that is inside either. For the maps, this means:
 *
 *  - An array has no lock, so it is the only kind of map that both sides write. What they keep in
 *    one is a cache: a collision or a torn entry must cost no more than repeating some work.
 *  - A hash map locks a bucket for each change, and an LRU map its lists too. Only ptop changes
 *    those. The programs look things up, which takes no lock.
 *  - A ring buffer has a lock for its writers, so each side has its own.
 *  - Task storage has locks, so only the scheduler's side uses it.
 *
 * Of the helpers, bpf_find_vma() takes the lock of an address space, so only the sampling programs
 * call it. bpf_perf_event_output() is made to be nested. Reading user memory takes a lock on some
 * kernels, where the programs that do so are not loaded; see bpf/usercopy.h.
 *
 * The scheduler's hooks have a rule of their own. They run under the lock of a run queue, and an
 * allocation can wake kswapd, which needs such a lock. So they never allocate.
 *
 * tests/e2e/test_bpf_locks.py checks both rules in the compiled programs, and fails on any helper
 * or kind of map that has not been judged there.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "bpf/abi.h"

#define TASK_CACHE_SLOTS 16384

#define DEFINE_MAP(name, map_type, entries, key_type, value_type)                                  \
	struct {                                                                                   \
		__uint(type, map_type);                                                            \
		__uint(max_entries, entries);                                                      \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

/* The entry of an array at @index. The verifier wants it tested for NULL all the same. */
#define array_entry(map, index) bpf_map_lookup_elem(map, &(__u32){ index })

/* NOLINTBEGIN(misc-definitions-in-headers): each object has them, and the loader joins them. */
const char licence[] SEC("license") = "Dual MIT/GPL";
const volatile struct bpf_settings settings = {};
struct bpf_control control = {};

/* Only ptop changes these. */

DEFINE_MAP(quotas, BPF_MAP_TYPE_HASH, MAX_TARGET_PROCESSES, __u32, struct stack_quota);
/* The output events are numbered by CPU and then by output. The loader sets how many there are. */
DEFINE_MAP(outputs, BPF_MAP_TYPE_PERF_EVENT_ARRAY, 0, __u32, __u32);
/* A sampling program goes on in these, once an interpreter has been met. */
DEFINE_MAP(sample_walkers, BPF_MAP_TYPE_PROG_ARRAY, WALKERS, __u32, __u32);

/* Both sides write these arrays. */

/* How much of one CPU's ring has been used since ptop last drained it. */
struct ring_use {
	__u32 generation, bytes;
	__u64 wanted; /* All samples together would have taken so many bytes. */
	__u32 stride; /* One in so many would have fitted in the generation before. */
	__u32 phase;  /* See is_chosen(). */
};

DEFINE_MAP(ring_uses, BPF_MAP_TYPE_PERCPU_ARRAY, 1, __u32, struct ring_use);

/* No item begins beyond this, and the verifier is shown so by a mask. */
#define ITEM_OFFSET_MASK 16383

/* The mapping that a sample's pc is in. Its end is 0 until it has been looked up. */
struct sampled_mapping {
	struct interpreter_file file;
	__u64 start, end, offset;
};

/* The sample that is being put together, which outlasts a tail call. */
struct draft {
	__u32 pid, output;
	__u32 size;		  /* So many bytes of the items are in use. */
	volatile __u32 path_size; /* The item that is being added has so many; see files.h. */
	volatile bool is_taken;	  /* See take_draft(). */
	struct sampled_mapping mapping;
	__u8 items[ITEM_OFFSET_MASK + MAX_ITEMS_SIZE];
};

/*
 * One program can interrupt another. So the sampling programs have one such map, and each reporter
 * has its own.
 */
DEFINE_MAP(drafts, BPF_MAP_TYPE_PERCPU_ARRAY, 1, __u32, struct draft);

/* The sampling programs are one side of the rule on locks, and all others the other. */
enum side { SIDE_OF_SAMPLES, SIDE_OF_REPORTS };

/* This holds a hash of the command line that was sent last, by the low bits of the pid. */
DEFINE_MAP(cmdlines_sent, BPF_MAP_TYPE_ARRAY, TASK_CACHE_SLOTS, __u32, __u64);
/* NOLINTEND(misc-definitions-in-headers) */
