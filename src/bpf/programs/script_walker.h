/*
 * The rest of a program for an interpreter that is walked with a struct script_walk. The file that
 * includes this one defines WALKER, RUNS_IN_FIRST_THREAD, walker_begin(), walker_step() and
 * walker_define().
 */
#pragma once

typedef struct script_layout walker_layout;
typedef struct script_walk walker_walk;

/* There is no line table, so a definition is a single piece. */
static __always_inline void walker_define_piece(struct script_walk *walk, __u32 piece,
						struct code_definition *definition)
{
}

#include "bpf/programs/walker.h"

/* It is found by the low bits of a pid, and holds only for the program that has the salt. */
struct search_hint {
	__u64 salt, hint;
};

/* NOLINTNEXTLINE(misc-definitions-in-headers): each program has its own. */
DEFINE_MAP(search_hints, BPF_MAP_TYPE_ARRAY, TASK_CACHE_SLOTS, __u32, struct search_hint);

static __always_inline void add_frames(struct draft *draft, enum side side, void *task,
				       struct script_walk *walk)
{
	struct search_hint *known = array_entry(&search_hints, draft->pid % TASK_CACHE_SLOTS);
	__u64 ids = bpf_get_current_pid_tgid();

	if (!known || (RUNS_IN_FIRST_THREAD && (__u32)ids != ids >> 32))
		return;
	walk->hint = known->salt == walk->salt ? known->hint : 0;
	walk->frame_register = user_register(task, REGS_ENGINE_FRAME);
	walk->opcode_register = user_register(task, REGS_ENGINE_OPCODE);
	walker_begin(walk);
	finish_walk(draft, side, walk, MAX_SCRIPT_STEPS);
	if (walk->hint && known->salt != walk->salt)
		*known = (struct search_hint){ walk->salt, walk->hint };
}
