#include "runtime/jit/walk.h"

bool source_function_init(struct source_function *function, struct jit_cache *cache,
			  struct source_function from)
{
	*function = from;
	function->path = jit_cache_text(cache, from.path);
	function->name = jit_cache_text(cache, from.name);
	function->key = script_key(from.path, from.name, from.first_line, from.digest);
	return function->path && function->name;
}

struct jit_frame jit_walk_begin(struct jit_walk *walk)
{
	walk->result = STEP_NO_RULE;
	walk->cut = NOT_CUT;
	walk->missed = walk->count = walk->shown_count = 0;
	return (struct jit_frame){ .pc = sampled_register(walk, RIP),
				   .sp = sampled_register(walk, RSP),
				   .fp = sampled_register(walk, RBP) };
}

bool jit_walk_show(struct jit_walk *walk, const struct source_function *function, uint32_t line)
{
	if (walk->shown_count == ARRAY_SIZE(walk->shown))
		return jit_walk_cut(walk, CUT_AT_LIMIT);
	walk->shown[walk->shown_count++] = (struct source_frame){ function, line };
	return true;
}

bool jit_walk_pass(struct jit_walk *walk, struct jit_frame frame, enum frame_showing showing)
{
	if (walk->count == ARRAY_SIZE(walk->frames))
		return jit_walk_cut(walk, CUT_AT_LIMIT);
	walk->frames[walk->count++] =
		(struct passed_frame){ frame.pc, frame.sp, walk->shown_count, showing };
	walk->missed = 0;
	return true;
}

bool jit_walk_move(struct jit_walk *walk, struct jit_frame *frame, struct jit_frame caller,
		   enum frame_showing showing)
{
	/* A caller without a pc may lie beyond the copy, and then the missed address tells so. */
	uint64_t missed = caller.pc ? 0 : walk->missed;
	struct jit_frame callee = *frame;

	if (!jit_walk_pass(walk, callee, showing))
		return false;
	walk->missed = missed;
	*frame = caller;
	return caller.pc && caller.sp >= callee.sp;
}

bool jit_walk_return(struct jit_walk *walk, struct jit_frame caller)
{
	walk->result = STEP_CALLER;
	walk->caller = caller;
	return false;
}

bool jit_walk_cut(struct jit_walk *walk, enum stack_cut cut)
{
	walk->result = STEP_LOST;
	walk->cut = cut;
	return false;
}

bool jit_walk_give_up(struct jit_walk *walk, struct jit_frame frame)
{
	uint64_t missed = walk->missed;

	if (walk->cut)
		return false;
	/* The unwinder has the first frame already, so something must stand for it. */
	if (!walk->count) {
		walk->shown_count = 0;
		jit_walk_pass(walk, frame, SHOW_AS_UNVERIFIED);
	}
	walk->missed = missed;
	if (!missed)
		return jit_walk_cut(walk, CUT_UNVERIFIED);
	walk->result = STEP_MISSING;
	return false;
}
