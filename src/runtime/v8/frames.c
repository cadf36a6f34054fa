/*
 * Steps through V8's frames on x86-64. All of them have frame pointers, so the work is in telling
 * whose each is. A frame has its closure, but that may have moved by the time it is read. So an
 * optimized frame goes by its pc, and any other by its bytecode, both of which seldom move.
 */
#include "runtime/v8/heap.h"

/* A frame has these so many words below its frame pointer. One of V8's own has only the first. */
enum { CONTEXT_SLOT = 1, CLOSURE_SLOT, BYTECODE_SLOT = 4, OFFSET_SLOT };

/* A builtin without a frame pushes no more than this, before it calls or jumps on. */
#define MAX_BUILTIN_PUSHES 24

struct stepper {
	struct v8 *v8;
	struct jit_walk *walk;
	struct jit_frame frame;
};

static const struct v8_range *range_at(const struct v8 *v8, uint64_t pc)
{
	size_t at = PARTITION_POINT(i, v8->ranges.count, v8->ranges.items[i].end <= pc);

	return at < v8->ranges.count && v8->ranges.items[at].start <= pc ? &v8->ranges.items[at]
									 : NULL;
}

/* Gives the offset in the file, which is the same in each mapping; or 0 outside the builtins. */
static uint64_t builtin_offset(const struct v8 *v8, uint64_t pc)
{
	const struct v8_range *range = range_at(v8, pc);

	return range && range->offset ? pc - range->start + range->offset : 0;
}

static bool is_compiled(const struct v8 *v8, uint64_t pc)
{
	const struct v8_range *range = range_at(v8, pc);

	return range && !range->offset;
}

static bool is_interpreter_call(const struct v8 *v8, uint64_t pc)
{
	uint64_t offset = builtin_offset(v8, pc);

	for (uint32_t i = 0; i < v8->interpreter_call_count; i++)
		if (v8->interpreter_calls[i] == offset)
			return true;
	return false;
}

/* Gives 0 for a slot that has not been pushed yet. */
static uint64_t slot_of(const struct stepper *stepper, unsigned slot)
{
	uint64_t address = stepper->frame.fp - slot * WORD;

	return address >= stepper->frame.sp ? stack_word(stepper->walk, address) : 0;
}

/* V8's own frames have twice their type in place of a context. */
static bool is_of_function(const struct stepper *stepper)
{
	return is_object(slot_of(stepper, CONTEXT_SLOT)) && slot_of(stepper, CLOSURE_SLOT);
}

static const struct v8_function *function_in_slot(const struct stepper *stepper)
{
	return v8_function_of_closure(stepper->v8, slot_of(stepper, CLOSURE_SLOT));
}

static const struct v8_bytecode *bytecode_in_slot(const struct stepper *stepper)
{
	return v8_bytecode_at(stepper->v8, slot_of(stepper, BYTECODE_SLOT),
			      slot_of(stepper, stepper->v8->file.layout.vector_slot),
			      slot_of(stepper, CLOSURE_SLOT));
}

static bool show(const struct stepper *stepper, const struct v8_function *function,
		 uint32_t position)
{
	if (v8_doubts(stepper->v8, function))
		return false;
	/* The functions that V8 makes to settle promises have no names. */
	return !*function->source.name ||
	       jit_walk_show(stepper->walk, &function->source, v8_line_at(function, position));
}

static bool show_optimized(const struct stepper *stepper, const struct v8_code *code, uint64_t pc)
{
	struct position position = position_at(code->positions, (int64_t)(pc - code->start));

	for (size_t depth = 0; position.inlining >= 0; depth++) {
		if (depth == MAX_INLINING_DEPTH ||
		    (uint32_t)position.inlining >= code->inlining_count)
			return false;

		const struct inlining *inlining = &code->inlinings[position.inlining];

		if (!inlining->function || !show(stepper, inlining->function, position.in_script))
			return false;
		position = inlining->call;
	}
	return show(stepper, code->function, position.in_script);
}

static bool show_bytecode(const struct stepper *stepper, const struct v8_bytecode *bytecode,
			  int64_t offset)
{
	return bytecode && show(stepper, bytecode->function,
				position_at(bytecode->positions, offset).in_script);
}

static bool show_baseline(const struct stepper *stepper, const struct v8_code *code, uint64_t pc)
{
	const struct v8_bytecode *bytecode = code->bytecode == slot_of(stepper, BYTECODE_SLOT)
						     ? bytecode_in_slot(stepper)
						     : NULL;
	struct position position = position_at(code->positions, (int64_t)(pc - code->start));

	if (bytecode && !code->positions.count)
		return show(stepper, bytecode->function, NO_POSITION);
	return show_bytecode(stepper, bytecode, (int32_t)position.in_script);
}

/* The frame has the offset of its last call, and r9 the present one. Both count from the object. */
static bool show_interpreted(const struct stepper *stepper, bool was_stopped)
{
	const struct v8_bytecode *bytecode = bytecode_in_slot(stepper);
	uint64_t offset = slot_of(stepper, OFFSET_SLOT),
		 first = stepper->v8->file.layout.bytecode_data - 1;

	if (was_stopped &&
	    sampled_register(stepper->walk, R12) == slot_of(stepper, BYTECODE_SLOT) &&
	    sampled_register(stepper->walk, R9) - first < MIB)
		return show_bytecode(stepper, bytecode,
				     (int64_t)(sampled_register(stepper->walk, R9) - first));
	if (bytecode && !is_integer(offset))
		return show(stepper, bytecode->function, NO_POSITION);
	return show_bytecode(stepper, bytecode, (int64_t)integer_of(offset) - (int64_t)first);
}

static bool move_to(struct stepper *stepper, struct jit_frame caller, enum frame_showing showing)
{
	if (!jit_walk_move(stepper->walk, &stepper->frame, caller, showing))
		return false;
	return range_at(stepper->v8, caller.pc - 1) || jit_walk_return(stepper->walk, caller);
}

static bool leave_frame(struct stepper *stepper, enum frame_showing showing)
{
	return move_to(stepper, caller_by_record(stepper->walk, stepper->frame), showing);
}

static bool may_be_interpreted(const struct stepper *stepper)
{
	uint64_t offset = slot_of(stepper, OFFSET_SLOT);

	return is_object(slot_of(stepper, BYTECODE_SLOT)) && is_integer(offset) &&
	       integer_of(offset) >= (int64_t)stepper->v8->file.layout.bytecode_data - 2;
}

/*
 * A builtin that JavaScript calls has a frame as a function does, where the slot of the bytecode
 * may hold anything. So a call is taken for the interpreter's only once a closure has confirmed it.
 */
static bool show_frame_of_builtin(struct stepper *stepper)
{
	struct v8 *v8 = stepper->v8;

	if (is_interpreter_call(v8, stepper->frame.pc))
		return show_interpreted(stepper, false);

	const struct v8_function *function = function_in_slot(stepper);

	if (function && !function->script)
		return show(stepper, function, NO_POSITION);

	/* The closures by which promises are settled are young, and often gone by now. */
	if (!function)
		return !may_be_interpreted(stepper);

	const struct v8_bytecode *bytecode = bytecode_in_slot(stepper);

	if (!bytecode || bytecode->function->address != function->address)
		return false;
	if (v8->interpreter_call_count < MAX_INTERPRETER_CALLS)
		v8->interpreter_calls[v8->interpreter_call_count++] =
			builtin_offset(v8, stepper->frame.pc);
	return show_interpreted(stepper, false);
}

static bool show_compiled(const struct stepper *stepper, const struct v8_code *code, uint64_t pc)
{
	static const struct source_function regexp = { .path = "<builtin>",
						       .name = "[regular expression]" };

	switch (code->kind) {
	case CODE_OPTIMIZED:
		return show_optimized(stepper, code, pc);
	case CODE_OF_BASELINE:
		return show_baseline(stepper, code, pc);
	case CODE_OF_REGEXP:
		return jit_walk_show(stepper->walk, &regexp, 0);
	default:
		return code->kind == CODE_OF_STUB;
	}
}

/* WebAssembly lies outside the heap, and has frames with a type. A perf map may name it. */
static bool has_type(const struct stepper *stepper)
{
	uint64_t marker = slot_of(stepper, CONTEXT_SLOT);

	return marker && marker % 2 == 0 && marker < 128;
}

/* Code that was first read in this poll may be newer than the sample, and its frame can tell. */
static bool is_contradicted(const struct stepper *stepper, const struct v8_code *code)
{
	if (code->kind != CODE_OPTIMIZED ||
	    predates_sample(&stepper->v8->process.cache, &code->entry))
		return false;

	const struct v8_function *function = function_in_slot(stepper);

	return function && function->address != code->function->address;
}

static bool leave_compiled_frame(struct stepper *stepper, const struct v8_code *code, uint64_t pc)
{
	return code && !is_contradicted(stepper, code) && show_compiled(stepper, code, pc) &&
	       leave_frame(stepper, SHOW_FUNCTIONS);
}

static bool step_out_of_call(struct stepper *stepper)
{
	struct v8 *v8 = stepper->v8;
	uint64_t pc = stepper->frame.pc - 1;

	if (stepper->frame.fp < stepper->frame.sp)
		return false;
	if (!is_compiled(v8, pc))
		return (!is_of_function(stepper) || show_frame_of_builtin(stepper)) &&
		       leave_frame(stepper, SHOW_FUNCTIONS);

	const struct v8_code *code = v8_code_at(v8, pc);

	if (code && code->kind == NO_CODE && has_type(stepper))
		return leave_frame(stepper, SHOW_AS_NATIVE);
	return leave_compiled_frame(stepper, code, pc);
}

/* Tells whether the frame at rbp is that of the function which a return address leads to. */
static bool is_callers_frame(const struct stepper *stepper, uint64_t pc, bool is_on_top)
{
	if (!is_compiled(stepper->v8, pc - 1))
		return is_interpreter_call(stepper->v8, pc) && may_be_interpreted(stepper) &&
		       (is_on_top || bytecode_in_slot(stepper));

	const struct v8_code *code = v8_code_at(stepper->v8, pc - 1);

	if (!code || code->kind == CODE_OF_BASELINE)
		return code && code->bytecode == slot_of(stepper, BYTECODE_SLOT);
	if (code->kind != CODE_OPTIMIZED)
		return false;

	const struct v8_function *function = is_on_top ? NULL : function_in_slot(stepper);

	return is_on_top || (function && function->address == code->function->address);
}

/* A builtin without a frame has its return address near the top of the stack, or in a register. */
static struct jit_frame find_caller_of_builtin(const struct stepper *stepper)
{
	struct jit_frame frame = stepper->frame;

	for (uint64_t slot = frame.sp; slot < MIN(frame.sp + MAX_BUILTIN_PUSHES * WORD, frame.fp);
	     slot += WORD) {
		struct jit_frame caller = caller_by_slot(stepper->walk, frame, slot);

		if (is_callers_frame(stepper, caller.pc, slot == frame.sp))
			return caller;
	}
	for (unsigned number = RAX; number <= R15; number++) {
		frame.pc = sampled_register(stepper->walk, number);
		if (is_callers_frame(stepper, frame.pc, false))
			return frame;
	}
	return (struct jit_frame){};
}

/* The time of a builtin that JavaScript cannot name counts for the function that it works for. */
static bool step_out_of_stopped_builtin(struct stepper *stepper)
{
	if (!is_of_function(stepper))
		return leave_frame(stepper, SHOW_FUNCTIONS);

	const struct v8_function *function = function_in_slot(stepper);

	if (function && !function->script)
		return show(stepper, function, NO_POSITION) && leave_frame(stepper, SHOW_FUNCTIONS);

	struct jit_frame caller = find_caller_of_builtin(stepper);

	if (is_interpreter_call(stepper->v8, caller.pc))
		return show_interpreted(stepper, true) && leave_frame(stepper, SHOW_FUNCTIONS);
	if (caller.pc)
		return move_to(stepper, caller, SHOW_FUNCTIONS);
	/* The frame is still being made. */
	if (!slot_of(stepper, stepper->v8->file.layout.vector_slot))
		return leave_frame(stepper, SHOW_FUNCTIONS);

	const struct v8_bytecode *bytecode = bytecode_in_slot(stepper);
	bool is_interpreting =
		sampled_register(stepper->walk, R12) == slot_of(stepper, BYTECODE_SLOT);

	if (!bytecode ||
	    !(is_interpreting || (function && function->address == bytecode->function->address)))
		return false;
	return show_interpreted(stepper, true) && leave_frame(stepper, SHOW_FUNCTIONS);
}

/* Gives a pc of 0 if the function has its frame. */
static struct jit_frame caller_without_frame(const struct stepper *stepper,
					     const struct v8_code *code)
{
	struct jit_frame frame = stepper->frame;
	struct jit_frame caller = caller_by_slot(stepper->walk, frame, frame.sp);
	enum frame_state state = code_frame_state(code, frame.pc);

	if (code->kind == CODE_OF_BASELINE)
		state = code->bytecode == slot_of(stepper, BYTECODE_SLOT) ? FRAME_IS_MADE
									  : FRAME_IS_ABSENT;
	if (state == FRAME_HAS_ONLY_RBP)
		return caller_by_slot(stepper->walk, frame, frame.sp + WORD);
	if (state == FRAME_IS_ABSENT ||
	    (state == FRAME_MAY_BE_GONE && range_at(stepper->v8, caller.pc)))
		return caller;
	return (struct jit_frame){};
}

static bool step_out_of_stopped_code(struct stepper *stepper)
{
	uint64_t pc = stepper->frame.pc;
	const struct v8_code *code = v8_code_at(stepper->v8, pc);

	if (!code || code->kind == NO_CODE)
		return code && has_type(stepper) && leave_frame(stepper, SHOW_AS_NATIVE);

	struct jit_frame caller = caller_without_frame(stepper, code);

	if (!caller.pc)
		return leave_compiled_frame(stepper, code, pc);
	if (code->kind == CODE_OF_BASELINE)
		return range_at(stepper->v8, caller.pc) && move_to(stepper, caller, SHOW_FUNCTIONS);
	return show_compiled(stepper, code, pc) && move_to(stepper, caller, SHOW_FUNCTIONS);
}

static void v8_walk(struct jit_process *process)
{
	struct jit_walk *walk = &process->walk;
	struct stepper stepper = { v8_of(process), walk, jit_walk_begin(walk) };
	bool goes_on = stepper.frame.fp >= stepper.frame.sp;

	if (!range_at(stepper.v8, stepper.frame.pc - !walk->start.exact))
		return;
	if (goes_on && walk->start.exact)
		goes_on = is_compiled(stepper.v8, stepper.frame.pc)
				  ? step_out_of_stopped_code(&stepper)
				  : step_out_of_stopped_builtin(&stepper);
	while (goes_on)
		goes_on = step_out_of_call(&stepper);
	if (walk->result == STEP_NO_RULE)
		jit_walk_give_up(walk, stepper.frame);
}

static void deinit(struct jit_process *process)
{
	vector_free(&v8_of(process)->ranges);
}

const struct jit_ops v8_ops = { .size = sizeof(struct v8), .walk = v8_walk, .deinit = deinit };
