/*
 * What the programs that walk interpreters have in common: finding out which interpreter a process
 * runs, taking bounded steps, and sending the definitions of code. The other programs go on in
 * these by tail call, and each passes a process that is not its own on to the next.
 *
 * The file that includes this one defines WALKER, the types walker_layout and walker_walk, and the
 * functions walker_step(), walker_define() and walker_define_piece(). It ends with
 * WALKER_PROGRAMS().
 */
#pragma once

#include "bpf/programs/draft.h"
#include "bpf/programs/report_walkers.h"
#include "runtime/interpreter/abi.h"

/* ptop has seen any process that is older than this, and has told of its interpreter. */
#define NEW_PROCESS_AGE 500000000
#define MAX_INTERPRETERS 256
#define NEW_PROCESS_SLOTS 1024
#define CODE_CACHE_SETS 16384
#define CODE_CACHE_WAYS 4
#define DEFINITIONS_SIZE (1 << 20)
#define STEPS_IN_A_ROUND 256

/* Only ptop changes these two; see maps.h for the rule on locks. */
DEFINE_MAP(processes, BPF_MAP_TYPE_LRU_HASH, MAX_TARGET_PROCESSES, __u32, walker_layout);
DEFINE_MAP(files, BPF_MAP_TYPE_HASH, MAX_INTERPRETERS, struct interpreter_file, walker_layout);

/* This is too large for a program's stack. */
struct walk_state {
	walker_walk walk;
	struct code_definition definition;
	__u32 piece; /* This is the next of its line table. */
};

DEFINE_MAP(walk_states, BPF_MAP_TYPE_PERCPU_ARRAY, 1, __u32, struct walk_state);

/* The interpreter of a process that ptop has not seen yet, by the low bits of its pid. */
struct new_process {
	struct interpreter_file file;
	__u64 base;
	__u64 checksum; /* It covers the process too, so it also exposes another's entry. */
};

DEFINE_MAP(new_processes, BPF_MAP_TYPE_ARRAY, NEW_PROCESS_SLOTS, __u32, struct new_process);

/* The code objects whose definitions have been sent. */
struct code_set {
	__u64 tags[CODE_CACHE_WAYS];
};

DEFINE_MAP(known_codes, BPF_MAP_TYPE_ARRAY, CODE_CACHE_SETS, __u32, struct code_set);

/*
 * Definitions do not go with the samples, whose ring may overwrite, because one must not be lost
 * without a sign. Each side has its own ring.
 */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 2 * DEFINITIONS_SIZE);
} sampled_codes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, DEFINITIONS_SIZE);
} reported_codes SEC(".maps");

static __always_inline bool is_known_code(const struct code_set *set, __u64 tag)
{
	for (int way = 0; way < CODE_CACHE_WAYS; way++)
		if (set->tags[way] == tag)
			return true;
	return false;
}

/*
 * The functions that are not static are verified once, however often a loop calls them. That takes
 * the place of bpf_loop(), which Linux 5.15 lacks. Each side has its own, to name only its own
 * ring.
 */
#define FOR_EACH_SIDE(name)                                                                        \
	__noinline int name##_of_sample(void)                                                      \
	{                                                                                          \
		return name(SIDE_OF_SAMPLES);                                                      \
	}                                                                                          \
	__noinline int name##_of_report(void)                                                      \
	{                                                                                          \
		return name(SIDE_OF_REPORTS);                                                      \
	}
#define ON_SIDE(name, side) ((side) == SIDE_OF_SAMPLES ? name##_of_sample() : name##_of_report())

enum sending { NOT_SENT, SENT_SOME, SENT_ALL };

static __always_inline int send_piece(enum side side)
{
	struct walk_state *state = array_entry(&walk_states, 0);

	if (!state)
		return NOT_SENT;

	struct code_definition *definition = &state->definition;

	walker_define_piece(&state->walk, state->piece++, definition);

	__u64 size = definition->line_table_size;

	if (size > LINE_TABLE_PIECE)
		size = LINE_TABLE_PIECE;
	if (bpf_ringbuf_output(side == SIDE_OF_SAMPLES ? (void *)&sampled_codes : &reported_codes,
			       definition, sizeof(*definition) - LINE_TABLE_PIECE + size,
			       BPF_RB_NO_WAKEUP))
		return NOT_SENT;
	return definition->has_more ? SENT_SOME : SENT_ALL;
}

FOR_EACH_SIDE(send_piece)

/* Sends the definition of the code object that the walk has just met, unless ptop has it. */
static __always_inline int define_code(enum side side)
{
	struct walk_state *state = array_entry(&walk_states, 0);
	__u64 id = state ? state->walk.met_code : 0, tag = id + control.code_generation;
	struct code_set *set = array_entry(&known_codes, (id >> 32) % CODE_CACHE_SETS);
	enum sending sent = SENT_SOME;

	if (!state || !set || is_known_code(set, tag) ||
	    !walker_define(&state->walk, id, &state->definition))
		return 0;
	state->piece = 0;
	for (int i = 0; i < MAX_LINE_TABLE_PIECES && sent == SENT_SOME; i++)
		sent = ON_SIDE(send_piece, side);
	if (sent == SENT_ALL)
		set->tags[bpf_get_prandom_u32() % CODE_CACHE_WAYS] = tag;
	return 0;
}

FOR_EACH_SIDE(define_code)

/* Tells what a process runs now from all that any process has run before. */
static __u64 program_id(const void *task, __u32 pid)
{
	return mix(process_start_time(task), (__u64)pid << 32 ^ kernel_word(task, TASK_EXEC_ID));
}

static __always_inline __u64 checksum_of(const struct new_process *process, __u64 program)
{
	return mix(mix(mix(program, process->base), process->file.inode), process->file.size);
}

static long copy_mapping(void *task, const void *vma, struct sampled_mapping *mapping)
{
	const void *inode = kernel_pointer(kernel_pointer(vma, VMA_FILE), FILE_INODE);

	*mapping = (struct sampled_mapping){
		.file = { kernel_word(inode, INODE_NUMBER), kernel_word(inode, INODE_SIZE) },
		.start = kernel_word(vma, VMA_START),
		.end = kernel_word(vma, VMA_END),
		.offset = kernel_word(vma, VMA_PAGE_OFFSET) * settings.page_size,
	};
	return 0;
}

/* The helper works only once in an interrupt, so the draft keeps its answer for the next walker. */
static __always_inline void learn_from_mapping(void *task, struct draft *draft)
{
	struct new_process *slot = array_entry(&new_processes, draft->pid % NEW_PROCESS_SLOTS);
	struct sampled_mapping mapping = {};

	if (!draft->mapping.end &&
	    !bpf_find_vma(task, user_register(task, REGS_PC), copy_mapping, &mapping, 0))
		draft->mapping = mapping;
	mapping = draft->mapping;

	struct new_process found = { .file = mapping.file, .base = mapping.start - mapping.offset };
	const walker_layout *file = mapping.end ? bpf_map_lookup_elem(&files, &found.file) : NULL;

	found.checksum = checksum_of(&found, program_id(task, draft->pid));
	if (slot && file &&
	    interpreter_is_placed_by(&file->places, mapping.offset, mapping.end - mapping.start))
		*slot = found;
}

static bool find_among_new(const void *task, __u32 pid, walker_layout *runtime)
{
	const struct new_process *slot = array_entry(&new_processes, pid % NEW_PROCESS_SLOTS);
	struct new_process copy;

	/* Another CPU may be writing the slot, so only a copy is checked and used. */
	if (!slot || bpf_probe_read_kernel(&copy, sizeof(copy), slot) ||
	    copy.checksum != checksum_of(&copy, program_id(task, pid)))
		return false;

	const walker_layout *known = bpf_map_lookup_elem(&files, &copy.file);

	if (!known)
		return false;
	*runtime = *known;
	interpreter_place(&runtime->places, copy.base);
	return true;
}

static bool find_among_known(__u32 pid, walker_layout *runtime)
{
	const walker_layout *known = bpf_map_lookup_elem(&processes, &pid);

	if (known)
		*runtime = *known;
	return known;
}

static __always_inline __u64 first_stack_of(const void *task)
{
	return kernel_word(kernel_pointer(task, TASK_MM), MM_START_STACK);
}

/* A script can be over before ptop's next poll, and a forked worker is busy at once. */
static __always_inline bool find_runtime(void *task, struct draft *draft, enum side side,
					 walker_layout *runtime)
{
	__u32 pid = draft->pid;

	if (find_among_known(pid, runtime))
		return true;
	if (bpf_ktime_get_ns() - process_start_time(task) > NEW_PROCESS_AGE)
		return false;

	const void *parent = parent_of(task);

	if (first_stack_of(parent) == first_stack_of(task)) {
		__u32 parent_pid = process_id(parent);

		return find_among_known(parent_pid, runtime) ||
		       find_among_new(parent, parent_pid, runtime);
	}
	if (find_among_new(task, pid, runtime))
		return true;
	if (side != SIDE_OF_SAMPLES || !settings.can_find_vma)
		return false;
	learn_from_mapping(task, draft);
	return find_among_new(task, pid, runtime);
}

enum progress { WALK_HAS_ENDED, WALK_GOES_ON, WALK_HAS_MET_CODE };

static __always_inline int take_step(enum side side)
{
	struct walk_state *state = array_entry(&walk_states, 0);
	struct draft *draft = array_entry(&drafts, 0);

	if (!state || !draft || !walker_step(&state->walk, next_item(draft)))
		return WALK_HAS_ENDED;
	return state->walk.met_code ? WALK_HAS_MET_CODE : WALK_GOES_ON;
}

FOR_EACH_SIDE(take_step)

/* Gives whether the walk goes on. Nested calls share 512 bytes of stack, so these two are not
 * nested. */
static __always_inline int take_round(enum side side)
{
	for (int step = 0; step < STEPS_IN_A_ROUND; step++) {
		enum progress progress = ON_SIDE(take_step, side);

		if (progress == WALK_HAS_ENDED)
			return false;
		if (progress == WALK_HAS_MET_CODE)
			ON_SIDE(define_code, side);
	}
	return true;
}

FOR_EACH_SIDE(take_round)

/* Takes up to @steps, and adds the items of the frames. */
static __always_inline void finish_walk(struct draft *draft, enum side side,
					const walker_walk *walk, int steps)
{
	for (int round = 0; round <= steps / STEPS_IN_A_ROUND; round++)
		if (!ON_SIDE(take_round, side))
			break;
	if (walk->count)
		end_item(draft, ITEM_RUNTIME_FRAMES, walk->count * sizeof(struct walked_frame));
	if (walk->is_cut)
		end_item(draft, ITEM_RUNTIME_CUT, 0);
}

/* The file that includes this one defines it. The walk has its first four fields. */
static __always_inline void add_frames(struct draft *draft, enum side side, void *task,
				       walker_walk *walk);

static __always_inline void walk_or_pass_on(void *context, struct draft *draft, enum side side,
					    void *walkers)
{
	struct walk_state *state = array_entry(&walk_states, 0);
	void *task = bpf_get_current_task_btf();

	if (!state || !find_runtime(task, draft, side, &state->walk.runtime)) {
		call_walkers(context, walkers, WALKER + 1);
		return;
	}
	state->walk.salt = program_id(task, draft->pid);
	state->walk.thread_pointer = kernel_word(task, TASK_THREAD_POINTER);
	state->walk.stack_pointer = user_register(task, REGS_SP);
	add_frames(draft, side, task, &state->walk);
}

static __always_inline int walk_for_sample(void *context)
{
	struct draft *draft = array_entry(&drafts, 0);

	if (!draft)
		return KEEP_SAMPLE;
	walk_or_pass_on(context, draft, SIDE_OF_SAMPLES, &sample_walkers);
	return finish_sample(context, draft);
}

static __always_inline int walk_for_report(void *context, void *walkers)
{
	struct draft *draft = array_entry(&drafts, 0);

	if (!draft)
		return 0;
	walk_or_pass_on(context, draft, SIDE_OF_REPORTS, walkers);
	return finish_report(context, draft);
}

/* A tail call leads only to a program of the caller's type. */
#define WALKER_PROGRAMS(name)                                                                      \
	SEC("perf_event") int ptop_##name##_sample(void *context)                                  \
	{                                                                                          \
		return walk_for_sample(context);                                                   \
	}                                                                                          \
	SEC("raw_tp") int ptop_##name##_report(void *context)                                      \
	{                                                                                          \
		return walk_for_report(context, &tracepoint_walkers);                              \
	}                                                                                          \
	SEC("kprobe") int ptop_##name##_probe(void *context)                                       \
	{                                                                                          \
		return walk_for_report(context, &kprobe_walkers);                                  \
	}
