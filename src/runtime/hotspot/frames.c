/*
 * Steps through Java's frames on x86-64. A compiled frame has a fixed size, and an interpreted one
 * a frame pointer. Only the leaf may be half made, so only there are other ways tried. No caller is
 * believed unless it fits: a compiled one must return to just a call, and an interpreted one must
 * be within its method's bytecode.
 */
#include "runtime/hotspot/jvm.h"

/* An interpreted frame has these so many words below its frame pointer. */
enum { SENDER_SP_SLOT = 1, LAST_SP_SLOT, METHOD_SLOT, BCP_SLOT_OF_JDK_8 = 7, BCP_SLOT };

/* A stub without a frame saves no more registers than this. */
#define MAX_STUB_PUSHES 6
#define CHECKED_CALLERS 2
/* No arguments, locals or stub's frame take more of the stack than this. */
#define NEARBY (16 * KIB)
/* The interpreter's call has at most this much between its own stack and the return address. */
#define MAX_SHUFFLED_ARGUMENTS 512

/* How a frame came to be left, which tells how much is known of the place. */
enum departure { WAS_STOPPED, CALLED_STUB, CALLED_METHOD };

struct stepper {
	struct jvm *jvm;
	struct jit_walk *walk;
	struct jit_frame frame;
	enum departure departure;
};

static bool is_interpreted(const struct jvm *jvm, uint64_t pc)
{
	return pc >= jvm->interpreter_start && pc < jvm->interpreter_end;
}

static bool is_just_above(uint64_t address, uint64_t sp)
{
	return address - sp < NEARBY;
}

static uint64_t slot_of(struct jit_walk *walk, struct jit_frame frame, unsigned slot)
{
	return stack_word(walk, frame.fp - slot * WORD);
}

static bool has_bytecode_at(const struct java_method *method, uint64_t bcp)
{
	return bcp - method->bytecode < method->bytecode_size;
}

/* Gives NULL if the frame is none of the interpreter's. */
static const struct java_method *interpreted_method(const struct stepper *stepper,
						    struct jit_frame frame)
{
	if (frame.fp <= frame.sp || slot_of(stepper->walk, frame, SENDER_SP_SLOT) <= frame.fp)
		return NULL;
	return jvm_method_at(stepper->jvm, slot_of(stepper->walk, frame, METHOD_SLOT));
}

/* The method is NULL too if the frame cannot be verified. */
static struct scope interpreted_scope(const struct stepper *stepper, struct jit_frame frame)
{
	struct jvm *jvm = stepper->jvm;
	uint64_t bcp =
		slot_of(stepper->walk, frame, jvm->version == 8 ? BCP_SLOT_OF_JDK_8 : BCP_SLOT);
	const struct java_method *method = interpreted_method(stepper, frame);

	if (method && jvm_doubts(jvm, &method->entry, true))
		return (struct scope){};
	if (method && !method->bytecode_size)
		return (struct scope){ method, NO_BCI };
	if (!method || !has_bytecode_at(method, bcp))
		return (struct scope){};
	return (struct scope){ method, (int32_t)(bcp - method->bytecode) };
}

/* A frame that is to be deoptimized returns to a handler, and has its true address in a slot. */
static uint64_t original_pc(struct jit_walk *walk, const struct code_blob *blob,
			    struct jit_frame frame)
{
	if (frame.pc != blob->deopt_handlers[0] && frame.pc != blob->deopt_handlers[1])
		return frame.pc;
	return stack_word(walk, frame.sp + blob->original_pc_offset);
}

static struct jit_frame caller_by_size(struct jit_walk *walk, const struct code_blob *blob,
				       struct jit_frame frame)
{
	frame.fp = frame.sp + blob->frame_size - 2 * WORD;
	return caller_by_record(walk, frame);
}

/* Compiled code may leave rbp alone, so it can be that of an interpreted frame further out. */
static bool is_calling(struct jit_walk *walk, struct jit_frame frame)
{
	uint64_t last_sp = slot_of(walk, frame, LAST_SP_SLOT);

	/* Newer JDKs keep it in words from the frame pointer. */
	if ((int64_t)last_sp < 0)
		last_sp = frame.fp + last_sp * WORD;
	return !last_sp || last_sp + 2 * WORD - frame.sp < MAX_SHUFFLED_ARGUMENTS;
}

static bool can_have_called_method(const struct stepper *stepper, struct jit_frame frame)
{
	struct jvm *jvm = stepper->jvm;

	if (frame.pc == jvm->call_stub_return)
		return is_just_above(frame.fp, frame.sp);
	if (is_interpreted(jvm, frame.pc))
		return interpreted_scope(stepper, frame).method && is_calling(stepper->walk, frame);

	const struct code_blob *blob = jvm_blob_at(jvm, frame.pc - 1);

	if (!blob || blob->kind != BLOB_OF_METHOD)
		return blob &&
		       (blob->kind == BLOB_OF_CONTINUATIONS || blob->kind == BLOB_OF_UPCALL);
	return !blob->method->bytecode_size ||
	       blob_call_at(blob, original_pc(stepper->walk, blob, frame));
}

/* A stack keeps the return addresses of earlier calls, so a guess must fit for a few frames. */
static bool leads_on(const struct stepper *stepper, struct jit_frame frame)
{
	for (int depth = 0; can_have_called_method(stepper, frame); depth++) {
		const struct code_blob *blob = is_interpreted(stepper->jvm, frame.pc)
						       ? NULL
						       : jvm_blob_at(stepper->jvm, frame.pc - 1);

		if (depth == CHECKED_CALLERS || !blob || blob->kind != BLOB_OF_METHOD)
			return true;
		frame = caller_by_size(stepper->walk, blob, frame);
		if (frame.sp - stepper->walk->start.stack_start > stepper->walk->start.stack.left)
			return true;
	}
	return false;
}

/* Many calls of stubs have no place on record, so it is the next caller that must fit. */
static bool can_have_called_stub(const struct stepper *stepper, struct jit_frame frame)
{
	struct jvm *jvm = stepper->jvm;

	if (frame.pc == jvm->call_stub_return || is_interpreted(jvm, frame.pc))
		return can_have_called_method(stepper, frame);

	const struct code_blob *blob = jvm_blob_at(jvm, frame.pc - 1);

	if (blob && blob->kind == BLOB_OF_CONTINUATIONS)
		return true;
	return blob && blob->frame_size &&
	       leads_on(stepper, caller_by_size(stepper->walk, blob, frame));
}

static bool show_scopes(struct jit_walk *walk, const struct scope *scopes, size_t count)
{
	for (const struct scope *scope = scopes; scope < scopes + count; scope++)
		if (!scope->method->is_hidden &&
		    !jit_walk_show(walk, &scope->method->function,
				   java_line_at(scope->method, scope->bci)))
			return false;
	return count;
}

static bool move_to(struct stepper *stepper, struct jit_frame caller, enum departure departure)
{
	stepper->departure = departure;
	return jit_walk_move(stepper->walk, &stepper->frame, caller, SHOW_FUNCTIONS);
}

static bool return_to_native(struct stepper *stepper, struct jit_frame caller)
{
	return move_to(stepper, caller, CALLED_STUB) && jit_walk_return(stepper->walk, caller);
}

static struct jit_frame interpreted_caller(struct jit_walk *walk, struct jit_frame frame)
{
	struct jit_frame caller = caller_by_record(walk, frame);

	caller.sp = slot_of(walk, frame, SENDER_SP_SLOT);
	return caller;
}

/*
 * On the way into the interpreter, r13 has the caller's sp, and rax may have the return address. On
 * the way out, rbx and r13 do. Gives a pc of 0 if no caller fits.
 */
static struct jit_frame caller_in_registers(const struct stepper *stepper, unsigned sp, unsigned pc)
{
	struct jit_walk *walk = stepper->walk;
	struct jit_frame frame = stepper->frame;
	struct jit_frame callers[] = { caller_by_record(walk, frame),
				       caller_by_slot(walk, frame, frame.sp),
				       { .pc = sampled_register(walk, pc), .fp = frame.fp },
				       caller_by_slot(walk, frame, frame.sp + WORD) };
	uint64_t caller_sp = sampled_register(walk, sp);
	bool has_record = frame.fp >= frame.sp && frame.fp < caller_sp;

	for (size_t i = !has_record; is_just_above(caller_sp, frame.sp) && i < ARRAY_SIZE(callers);
	     i++) {
		callers[i].sp = caller_sp;
		if (can_have_called_method(stepper, callers[i]))
			return callers[i];
	}
	return (struct jit_frame){};
}

/* A frame that is being made or taken down counts for its caller. */
static bool step_out_of_stopped_interpreter(struct stepper *stepper)
{
	struct jit_walk *walk = stepper->walk;
	struct jit_frame frame = stepper->frame, caller = caller_in_registers(stepper, R13, RAX);
	bool has_left = frame.fp < frame.sp || frame.fp >= sampled_register(walk, RBX);

	if (!caller.pc && has_left)
		caller = caller_in_registers(stepper, RBX, R13);
	if (caller.pc)
		return move_to(stepper, caller, CALLED_METHOD);
	caller = interpreted_caller(walk, frame);
	if (frame.fp - frame.sp < BCP_SLOT * WORD)
		return can_have_called_method(stepper, caller) &&
		       move_to(stepper, caller, CALLED_METHOD);

	struct scope scope = interpreted_scope(stepper, frame);
	uint64_t bcp = sampled_register(walk, R13);

	/* The frame has only the place of the last call. */
	if (scope.method && has_bytecode_at(scope.method, bcp))
		scope.bci = (int32_t)(bcp - scope.method->bytecode);
	return scope.method && show_scopes(walk, &scope, 1) &&
	       move_to(stepper, caller, CALLED_METHOD);
}

static bool step_out_of_interpreter(struct stepper *stepper)
{
	if (stepper->departure == WAS_STOPPED)
		return step_out_of_stopped_interpreter(stepper);

	struct scope scope = interpreted_scope(stepper, stepper->frame);

	return scope.method && show_scopes(stepper->walk, &scope, 1) &&
	       move_to(stepper, interpreted_caller(stepper->walk, stepper->frame), CALLED_METHOD);
}

/* A whole frame leaves sp at a multiple of 16, and so does one of which only rbp is there. */
static struct jit_frame caller_of_stopped(const struct stepper *stepper,
					  const struct code_blob *blob)
{
	struct jit_walk *walk = stepper->walk;
	struct jit_frame frame = stepper->frame, caller;

	if (frame.sp % (2 * WORD) || !blob->frame_size) {
		caller = caller_by_slot(walk, frame, frame.sp);
		if (leads_on(stepper, caller))
			return caller;
		/* A method can push a word or two for a moment, as for a check of a type. */
		frame.sp += WORD;
	} else if (blob_is_at_frame_edge(blob, frame.pc)) {
		frame.fp = frame.sp;
		return caller_by_record(walk, frame);
	}
	caller = caller_by_size(walk, blob, frame);
	if (frame.pc - blob->code >= blob->frame_complete && !leads_on(stepper, caller)) {
		frame.sp += 2 * WORD;
		return caller_by_size(walk, blob, frame);
	}
	/* One kind of prologue makes room for the frame before it saves rbp there. */
	if (frame.pc - blob->code < blob->frame_complete && frame.fp - frame.sp >= blob->frame_size)
		caller.fp = frame.fp;
	return caller;
}

static bool step_out_of_method(struct stepper *stepper, struct code_blob *blob)
{
	struct jit_walk *walk = stepper->walk;
	struct jit_frame frame = stepper->frame;
	bool was_stopped = stepper->departure == WAS_STOPPED;
	bool is_native = !blob->method->bytecode_size;
	uint64_t pc = was_stopped ? frame.pc : original_pc(walk, blob, frame);
	const struct pc_desc *call = was_stopped ? NULL : blob_call_at(blob, pc);
	struct jit_frame caller =
		was_stopped ? caller_of_stopped(stepper, blob) : caller_by_size(walk, blob, frame);
	struct scope scopes[MAX_SCOPES];

	if (call)
		return show_scopes(walk, scopes,
				   blob_scopes_of(stepper->jvm, blob, call, scopes)) &&
		       move_to(stepper, caller, CALLED_METHOD);
	if (stepper->departure == CALLED_METHOD && !is_native)
		return false;
	if (!leads_on(stepper, caller)) {
		/* Then nothing shows that this code was the same at the sample, except its age. */
		if (!predates_sample(&stepper->jvm->process.cache, &blob->entry))
			return false;
		caller.pc = 0;
	}
	return show_scopes(walk, scopes,
			   blob_scopes_near(stepper->jvm, blob, pc - !was_stopped, !was_stopped,
					    scopes)) &&
	       move_to(stepper, caller, CALLED_METHOD);
}

/* Gives a pc of 0 unless rbp points to the stub's own record, and not to a Java frame's. */
static struct jit_frame caller_by_own_record(const struct stepper *stepper)
{
	struct jit_frame frame = stepper->frame;

	if (!is_just_above(frame.fp, frame.sp) || interpreted_method(stepper, frame))
		return (struct jit_frame){};
	return caller_by_record(stepper->walk, frame);
}

static bool move_if_it_fits(struct stepper *stepper, struct jit_frame caller)
{
	return caller.pc && can_have_called_stub(stepper, caller) &&
	       move_to(stepper, caller, CALLED_STUB);
}

/* A stub's time counts for the method that called it. */
static bool step_out_of_stubs(struct stepper *stepper, const struct code_blob *blob)
{
	struct jit_walk *walk = stepper->walk;
	struct jit_frame frame = stepper->frame;
	bool was_stopped = stepper->departure == WAS_STOPPED;
	struct jit_frame by_size =
		blob->frame_size ? caller_by_size(walk, blob, frame) : (struct jit_frame){};

	if (!was_stopped)
		return move_if_it_fits(stepper, by_size) ||
		       move_if_it_fits(stepper, caller_by_own_record(stepper));
	/* An adapter moves the return address, to make room for the arguments. */
	if (blob->kind == BLOB_OF_ADAPTERS &&
	    move_if_it_fits(stepper, caller_in_registers(stepper, R13, RAX)))
		return true;
	/* A stub that has made a frame has stale words in it, so its record comes before those. */
	if (!stepper->jvm->keeps_frame_pointers &&
	    move_if_it_fits(stepper, caller_by_own_record(stepper)))
		return true;
	if ((frame.sp % (2 * WORD) == 0 && move_if_it_fits(stepper, by_size)) ||
	    move_if_it_fits(stepper, caller_by_slot(walk, frame, frame.sp)))
		return true;
	for (size_t pushes = 1; pushes <= MAX_STUB_PUSHES; pushes++) {
		if (frame.sp + (pushes - 1) * WORD == frame.fp)
			break;
		if (move_if_it_fits(stepper, caller_by_slot(walk, frame, frame.sp + pushes * WORD)))
			return true;
	}
	frame.pc = sampled_register(walk, RAX);
	return (blob->kind == BLOB_OF_ADAPTERS && move_if_it_fits(stepper, frame)) ||
	       move_if_it_fits(stepper, caller_by_own_record(stepper));
}

static bool step(struct stepper *stepper)
{
	struct jvm *jvm = stepper->jvm;
	uint64_t pc = stepper->frame.pc;
	bool was_stopped = stepper->departure == WAS_STOPPED;

	if (pc == jvm->call_stub_return)
		return return_to_native(stepper, caller_by_record(stepper->walk, stepper->frame));
	if (is_interpreted(jvm, pc))
		return step_out_of_interpreter(stepper);

	struct code_blob *blob = jvm_blob_at(jvm, pc - !was_stopped);

	if (!blob || (blob->kind == BLOB_OF_METHOD && jvm_doubts(jvm, &blob->entry, false)))
		return false;
	if (blob->kind == BLOB_OF_METHOD && !(was_stopped && pc >= blob->stubs))
		return step_out_of_method(stepper, blob);
	if (blob->kind == BLOB_OF_CACHE_FLUSH)
		return return_to_native(
			stepper, caller_by_slot(stepper->walk, stepper->frame, stepper->frame.sp));
	if (blob->kind == BLOB_OF_UPCALL && !was_stopped)
		return return_to_native(stepper, caller_by_record(stepper->walk, stepper->frame));
	/* A virtual thread that has been resumed returns there, to get more frames from the heap.
	 */
	if (blob->kind == BLOB_OF_CONTINUATIONS)
		return jit_walk_pass(stepper->walk, stepper->frame, SHOW_FUNCTIONS) &&
		       jit_walk_cut(stepper->walk, CUT_IN_VIRTUAL_THREAD);
	return stepper->departure != CALLED_METHOD && step_out_of_stubs(stepper, blob);
}

/* /proc tells no rbp, without which the frames of a blocked thread may not lead into Java. */
static bool use_last_frame(struct stepper *stepper)
{
	struct jit_frame last = stepper->jvm->last_frame;

	if (last.sp < stepper->frame.sp)
		return false;
	if (!last.pc)
		last.pc = stack_word(stepper->walk, last.sp - WORD);
	if (!jvm_has_code_at(stepper->jvm, last.pc) ||
	    !jit_walk_pass(stepper->walk, stepper->frame, SHOW_AS_NATIVE))
		return false;
	stepper->frame = last;
	stepper->departure = CALLED_STUB;
	return true;
}

void jvm_walk(struct jit_process *process)
{
	struct jvm *jvm = jvm_of(process);
	struct jit_walk *walk = &process->walk;
	struct stepper stepper = { jvm, walk, jit_walk_begin(walk),
				   walk->start.exact ? WAS_STOPPED : CALLED_STUB };

	if (!jvm_examine(jvm))
		return;
	if (!jvm_has_code_at(jvm, stepper.frame.pc) && !use_last_frame(&stepper))
		return;
	if (!stepper.frame.fp && jvm->last_frame.sp >= stepper.frame.sp)
		stepper.frame.fp = jvm->last_frame.fp;
	while (step(&stepper))
		;
	if (walk->result == STEP_NO_RULE)
		jit_walk_give_up(walk, stepper.frame);
}
