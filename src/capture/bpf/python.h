/* Takes a thread's Python frames at the moment of its sample. */
#pragma once

#include "capture/bpf/routing.h"
#include "python/walk.h"

#define MAX_INTERPRETERS 256
#define MAX_KNOWN_CODES 65536
#define DEFINITIONS_SIZE (2 << 20)
/* ptop has seen any process that is older than this, and has told of its interpreter. */
#define YOUTH 500000000

/* Too large for a program's stack. A sample can interrupt a wait, so each has its own. */
struct scratch {
	struct python_walk walk;
	struct python_definition definition;
	struct routed_sample sample;
	struct python_frame frames[MAX_PYTHON_FRAMES];
	__u8 room_for_the_rest[sizeof(struct routed_wait) + MAX_ROUTED_CMDLINE];
};

enum { SCRATCH_OF_SAMPLES, SCRATCH_OF_WAITS, SCRATCHES };

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SCRATCHES);
	__type(key, __u32);
	__type(value, struct scratch);
} scratches SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_GRANTS);
	__type(key, __u32);
	__type(value, struct python_runtime);
} pythons SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_INTERPRETERS);
	__type(key, struct interpreter_file);
	__type(value, struct python_runtime);
} interpreters SEC(".maps");

/* By thread: where its state was found last. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_GRANTS);
	__type(key, __u32);
	__type(value, __u64);
} thread_states SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_KNOWN_CODES);
	__type(key, __u64);
	__type(value, __u8);
} known_codes SEC(".maps");

/* A ring of samples may overwrite, and a definition must not be lost without a sign. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, DEFINITIONS_SIZE);
} definitions SEC(".maps");

static __always_inline bool python_read(struct python_walk *walk, void *to, __u32 size,
					__u64 address)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return !bpf_probe_read_user(to, size, (const void *)address);
}

static __noinline void python_announce(struct python_walk *walk, __u64 id)
{
	struct python_definition *definition = &((struct scratch *)walk)->definition;

	if (bpf_map_lookup_elem(&known_codes, &id) || !python_define(walk, id, definition))
		return;

	__u64 size = definition->line_table_size;

	if (size > MAX_LINE_TABLE)
		size = MAX_LINE_TABLE;
	size += sizeof(*definition) - MAX_LINE_TABLE;
	if (!bpf_ringbuf_output(&definitions, definition, size, BPF_RB_NO_WAKEUP))
		bpf_map_update_elem(&known_codes, &id, &(__u8){ 1 }, BPF_ANY);
}

struct search {
	__u32 pid, page_size;
};

static long learn_from_mapping(struct task_struct *task, struct vm_area_struct *area,
			       struct search *search)
{
	struct inode *inode = BPF_CORE_READ(area, vm_file, f_inode);
	struct interpreter_file file = { BPF_CORE_READ(inode, i_ino),
					 BPF_CORE_READ(inode, i_size) };
	const struct python_runtime *known = bpf_map_lookup_elem(&interpreters, &file);

	if (!known)
		return 0;

	struct python_runtime runtime = *known;
	__u64 base =
		BPF_CORE_READ(area, vm_start) - BPF_CORE_READ(area, vm_pgoff) * search->page_size;

	runtime.runtime += base;
	runtime.code_type += base;
	bpf_map_update_elem(&pythons, &search->pid, &runtime, BPF_ANY);
	return 0;
}

static __u64 user_pc(struct task_struct *task)
{
	struct pt_regs *registers = user_registers(task);

	if (bpf_core_field_exists(registers->ip))
		return BPF_CORE_READ(registers, ip);
	return BPF_CORE_READ(registers, pc);
}

/* A script can be over before ptop's next poll, and a forked worker is busy at once. */
static const struct python_runtime *runtime_of(struct task_struct *task, __u32 pid,
					       const struct router_control *control)
{
	const struct python_runtime *runtime = bpf_map_lookup_elem(&pythons, &pid);
	struct task_struct *parent = BPF_CORE_READ(task, group_leader, real_parent);
	struct search search = { pid, control->page_size };

	if (runtime || bpf_ktime_get_ns() - BPF_CORE_READ(task, group_leader, start_time) > YOUTH)
		return runtime;
	if (BPF_CORE_READ(parent, mm, start_stack) == BPF_CORE_READ(task, mm, start_stack))
		search.pid = process_id(parent, control);
	else
		bpf_find_vma(task, user_pc(task), learn_from_mapping, &search, 0);
	return bpf_map_lookup_elem(&pythons, &search.pid);
}

static long take_step(__u32 number, struct scratch **scratch)
{
	return !python_step(&(*scratch)->walk, (*scratch)->frames);
}

static __always_inline void add_python_frames(struct scratch *scratch, struct task_struct *task,
					      __u32 pid, const struct router_control *control)
{
	const struct python_runtime *runtime =
		control->knows_interpreters ? runtime_of(task, pid, control) : NULL;
	struct pt_regs *registers = user_registers(task);
	struct python_walk *walk = &scratch->walk;
	__u32 tid = bpf_get_current_pid_tgid();

	if (!runtime)
		return;

	const __u64 *known = bpf_map_lookup_elem(&thread_states, &tid);
	__u64 hint = known ? *known : 0;

	walk->runtime = *runtime;
	walk->salt = python_mix(BPF_CORE_READ(task, group_leader, start_time),
				(__u64)pid << 32 ^ BPF_CORE_READ(task, self_exec_id));
	walk->thread_pointer = thread_pointer(task);
	walk->stack_pointer = BPF_CORE_READ(registers, sp);
	walk->own_thread = hint;
	python_begin(walk);
	bpf_loop(MAX_PYTHON_STEPS, take_step, &(struct scratch *){ scratch }, 0);
	if (walk->own_thread != hint)
		bpf_map_update_elem(&thread_states, &tid, &walk->own_thread, BPF_ANY);
	scratch->sample.python_frames = walk->count;
	scratch->sample.python_is_cut = walk->is_cut || walk->frame;
}
