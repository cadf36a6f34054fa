/*
 * Every map of the BPF programs, and the rule that keeps them from locking up a CPU.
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
 * kernels, where the programs that do so are not loaded; see kernel_reads_users_safely().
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

#include "capture/bpf/abi.h"
#include "python/walk.h"

#define MAX_INTERPRETERS 256
#define TASK_CACHE_SLOTS 16384
#define YOUNG_PYTHON_SLOTS 1024
#define CODE_CACHE_SETS 16384
#define CODE_CACHE_WAYS 4
#define DEFINITIONS_SIZE (2 << 20)

#define DEFINE_MAP(name, map_type, entries, key_type, value_type)                                  \
	struct {                                                                                   \
		__uint(type, map_type);                                                            \
		__uint(max_entries, entries);                                                      \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

/* Only ptop changes these. */

DEFINE_MAP(grants, BPF_MAP_TYPE_HASH, MAX_GRANTS, __u32, struct copy_grant);
DEFINE_MAP(pythons, BPF_MAP_TYPE_LRU_HASH, MAX_GRANTS, __u32, struct python_runtime);
DEFINE_MAP(interpreters, BPF_MAP_TYPE_HASH, MAX_INTERPRETERS, struct interpreter_file,
	   struct python_runtime);

/* The events that take the samples, by CPU and tier. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} outputs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} cgroups SEC(".maps");

/* Both sides write these arrays. */

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct router_control);
} controls SEC(".maps");

/* How much of one CPU's ring has been used since ptop last drained it. */
struct ring_use {
	__u32 generation, bytes;
	__u64 wanted; /* the bytes that all samples would have taken */
	__u32 stride; /* one in so many would have fitted in the generation before */
	__u32 phase;  /* see is_chosen() */
};

DEFINE_MAP(ring_uses, BPF_MAP_TYPE_PERCPU_ARRAY, 1, __u32, struct ring_use);

/* This is too large for a program's stack. A sample can interrupt a wait, so each has its own. */
struct scratch {
	struct python_walk walk;
	struct python_definition definition;
	struct routed_sample sample;
	struct python_frame frames[MAX_PYTHON_FRAMES];
	__u8 room_for_the_rest[sizeof(struct routed_wait) + MAX_ROUTED_CMDLINE];
};

/* The sampling programs, and the programs on the scheduler's hooks. */
enum side { SIDE_OF_SAMPLES, SIDE_OF_WAITS, SIDES };

DEFINE_MAP(scratches, BPF_MAP_TYPE_PERCPU_ARRAY, SIDES, __u32, struct scratch);

/* A hash of the command line that was sent last, by the low bits of the pid. */
DEFINE_MAP(cmdlines_sent, BPF_MAP_TYPE_ARRAY, TASK_CACHE_SLOTS, __u32, __u64);

/* Where a thread's state in the interpreter was found last. The walk verifies it before use. */
struct thread_hint {
	__u64 tid, state;
};

DEFINE_MAP(thread_hints, BPF_MAP_TYPE_ARRAY, TASK_CACHE_SLOTS, __u32, struct thread_hint);

/* The interpreter of a process that ptop has not seen yet, by the low bits of its pid. */
struct young_python {
	struct interpreter_file file;
	__u64 base;
	__u64 checksum; /* It covers the process too, so it also exposes another's entry. */
};

DEFINE_MAP(young_pythons, BPF_MAP_TYPE_ARRAY, YOUNG_PYTHON_SLOTS, __u32, struct young_python);

/* The code objects whose definitions have been sent. */
struct code_set {
	__u64 tags[CODE_CACHE_WAYS];
};

DEFINE_MAP(known_codes, BPF_MAP_TYPE_ARRAY, CODE_CACHE_SETS, __u32, struct code_set);

/*
 * Each of the rest belongs to one side. Definitions do not go with the samples, whose ring may
 * overwrite, because one must not be lost without a sign.
 */

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, DEFINITIONS_SIZE);
} sampled_codes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, DEFINITIONS_SIZE / 2);
} waiting_codes SEC(".maps");

#define STAMP_RUNNING 1

struct stamp {
	__u64 left_at;	/* 0 if that was before the start; or STAMP_RUNNING */
	__u64 woken_at; /* 0 if no waking has been seen since it last came back */
	__u32 state, waker_tid, by_interrupt;
	char waker[16];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct stamp);
} stamps SEC(".maps");

/* How many interrupts each CPU is serving. A timer's wake-up is not the work of whoever runs. */
DEFINE_MAP(interrupts, BPF_MAP_TYPE_PERCPU_ARRAY, 1, __u32, __u32);

/* The entry of an array at @index. The verifier wants it tested for NULL all the same. */
#define array_entry(map, index) bpf_map_lookup_elem(map, &(__u32){ index })

static __always_inline struct router_control *current_control(void)
{
	return array_entry(&controls, 0);
}
