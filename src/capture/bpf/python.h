/* Takes a thread's Python frames at the moment of its sample. */
#pragma once

#include "capture/bpf/routing.h"

/* ptop has seen any process that is older than this, and has told of its interpreter. */
#define YOUTH 500000000

static __always_inline bool python_read(struct python_walk *walk, void *to, __u32 size,
					__u64 address)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return !bpf_probe_read_user(to, size, (const void *)address);
}

static __always_inline bool is_known_code(const struct code_set *set, __u64 tag)
{
	for (int way = 0; way < CODE_CACHE_WAYS; way++)
		if (set->tags[way] == tag)
			return true;
	return false;
}

/* Sends the definition of the code object that the walk has just met, unless ptop has it. */
static __always_inline void announce_code(struct scratch *scratch, __u64 id, void *ring)
{
	const struct router_control *control = current_control();
	struct code_set *set = array_entry(&known_codes, (id >> 32) % CODE_CACHE_SETS);
	struct python_definition *definition = &scratch->definition;

	if (!control || !set)
		return;

	__u64 tag = id + control->code_generation;

	if (is_known_code(set, tag) || !python_define(&scratch->walk, id, definition))
		return;

	__u64 size = definition->line_table_size;

	if (size > MAX_LINE_TABLE)
		size = MAX_LINE_TABLE;
	size += sizeof(*definition) - MAX_LINE_TABLE;
	if (!bpf_ringbuf_output(ring, definition, size, BPF_RB_NO_WAKEUP))
		set->tags[bpf_get_prandom_u32() % CODE_CACHE_WAYS] = tag;
}

/* Tells what a process runs now from all that any process has run before. */
static __u64 program_id(struct task_struct *task, __u32 pid)
{
	return python_mix(BPF_CORE_READ(task, group_leader, start_time),
			  (__u64)pid << 32 ^ BPF_CORE_READ(task, self_exec_id));
}

static __always_inline __u64 checksum_of(const struct young_python *young, __u64 program)
{
	return python_mix(python_mix(python_mix(program, young->base), young->file.inode),
			  young->file.size);
}

struct search {
	__u64 program;
	__u32 pid, page_size;
};

static long learn_from_mapping(struct task_struct *task, struct vm_area_struct *area,
			       struct search *search)
{
	struct young_python *slot = array_entry(&young_pythons, search->pid % YOUNG_PYTHON_SLOTS);
	struct inode *inode = BPF_CORE_READ(area, vm_file, f_inode);
	struct young_python young = {
		.file = { BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_size) },
		.base = BPF_CORE_READ(area, vm_start) -
			BPF_CORE_READ(area, vm_pgoff) * search->page_size,
	};

	young.checksum = checksum_of(&young, search->program);
	if (slot && bpf_map_lookup_elem(&interpreters, &young.file))
		*slot = young;
	return 0;
}

static bool recall_young(struct task_struct *task, __u32 pid, struct python_runtime *runtime)
{
	const struct young_python *slot = array_entry(&young_pythons, pid % YOUNG_PYTHON_SLOTS);
	struct young_python young;

	/* Another CPU may be writing the slot, so only a copy is checked and used. */
	if (!slot || bpf_probe_read_kernel(&young, sizeof(young), slot) ||
	    young.checksum != checksum_of(&young, program_id(task, pid)))
		return false;

	const struct python_runtime *known = bpf_map_lookup_elem(&interpreters, &young.file);

	if (!known)
		return false;
	*runtime = *known;
	runtime->runtime += young.base;
	runtime->code_type += young.base;
	return true;
}

static bool recall_registered(__u32 pid, struct python_runtime *runtime)
{
	const struct python_runtime *known = bpf_map_lookup_elem(&pythons, &pid);

	if (known)
		*runtime = *known;
	return known;
}

static __u64 user_pc(struct task_struct *task)
{
	struct pt_regs *registers = user_registers(task);

	if (bpf_core_field_exists(registers->ip))
		return BPF_CORE_READ(registers, ip);
	return BPF_CORE_READ(registers, pc);
}

/* A script can be over before ptop's next poll, and a forked worker is busy at once. */
static __always_inline bool find_runtime(struct task_struct *task, __u32 pid,
					 const struct router_control *control, enum side side,
					 struct python_runtime *runtime)
{
	if (recall_registered(pid, runtime))
		return true;
	if (bpf_ktime_get_ns() - BPF_CORE_READ(task, group_leader, start_time) > YOUTH)
		return false;

	struct task_struct *parent = BPF_CORE_READ(task, group_leader, real_parent);

	if (BPF_CORE_READ(parent, mm, start_stack) == BPF_CORE_READ(task, mm, start_stack)) {
		__u32 parent_pid = process_id(parent, control);

		return recall_registered(parent_pid, runtime) ||
		       recall_young(parent, parent_pid, runtime);
	}
	if (recall_young(task, pid, runtime))
		return true;
	if (side != SIDE_OF_SAMPLES)
		return false;

	struct search search = { program_id(task, pid), pid, control->page_size };

	bpf_find_vma(task, user_pc(task), learn_from_mapping, &search, 0);
	return recall_young(task, pid, runtime);
}

/* Gives 1 at the end of the walk, as bpf_loop() wants it. */
static __always_inline long take_step(struct scratch *scratch, void *ring)
{
	bool goes_on = python_step(&scratch->walk, scratch->frames);

	if (scratch->walk.met_code)
		announce_code(scratch, scratch->walk.met_code, ring);
	return !goes_on;
}

static long take_step_of_sample(__u32 number, struct scratch **scratch)
{
	return take_step(*scratch, &sampled_codes);
}

static long take_step_of_wait(__u32 number, struct scratch **scratch)
{
	return take_step(*scratch, &waiting_codes);
}

static __always_inline void add_python_frames(struct scratch *scratch, struct task_struct *task,
					      __u32 pid, const struct router_control *control,
					      enum side side)
{
	struct python_walk *walk = &scratch->walk;

	if (!control->knows_interpreters || !find_runtime(task, pid, control, side, &walk->runtime))
		return;

	struct pt_regs *registers = user_registers(task);
	__u32 tid = bpf_get_current_pid_tgid();
	struct thread_hint *hint = array_entry(&thread_hints, tid % TASK_CACHE_SLOTS);

	if (!hint)
		return;
	walk->salt = program_id(task, pid);
	walk->thread_pointer = thread_pointer(task);
	walk->stack_pointer = BPF_CORE_READ(registers, sp);
	walk->own_thread = hint->tid == tid ? hint->state : 0;
	python_begin(walk);
	bpf_loop(MAX_PYTHON_STEPS,
		 side == SIDE_OF_SAMPLES ? take_step_of_sample : take_step_of_wait,
		 &(struct scratch *){ scratch }, 0);
	*hint = (struct thread_hint){ tid, walk->own_thread };
	scratch->sample.python_frames = walk->count;
	scratch->sample.python_is_cut = walk->is_cut || walk->frame;
}
