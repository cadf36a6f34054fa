/*
 * The callers in user mode. The kernel's walk by frame pointers is cheap and reaches far, but it is
 * true only through code that keeps them. Unwinding is true anywhere, but only within the copy of
 * the stack. This takes from each what it can be trusted for.
 */
#include <errno.h>
#include <sys/utsname.h>

#include "callchain/chain_walk.h"

/* More than these are not likely to fit into the top of a stack. */
#define MAX_FRAMES_AT_TOP 4
/* Once the top of a stack has not been enough, so many of a program's samples do not try it. */
#define SAMPLES_BETWEEN_TRIES 15
/* The largest copy has what room the other fields of its record leave. */
#define NEARLY_LARGEST_COPY (RECORD_MAX_SIZE - 10 * KIB)

/* Which code the kernel's chain is followed through. */
enum trust { TRUST_ANY_CODE, TRUST_UNLESS_OMITTED, TRUST_IF_KEPT };

/* Why a stack is cut if its chain ends too early. */
static enum stack_cut cut_under(enum trust trust)
{
	if (trust == TRUST_ANY_CODE)
		return CUT_NO_FRAME_POINTER;
	return trust == TRUST_UNLESS_OMITTED ? CUT_COPY_ENDED : CUT_NOT_COPIED;
}

static struct error *find_code(void *context, uint64_t address, struct code_range *range)
{
	struct chain_walk *walk = context;

	*range = (struct code_range){};
	TRY(find_vma(walk, address));
	if (walk->vma)
		*range = code_range_of(walk->vma);
	return NULL;
}

static struct error *create_unwinder(struct chain_builder *builder, bool is_vital)
{
	const struct chain_config *config = &builder->config;
	struct utsname host = {};

	uname(&host);

	const char *architecture =
		*config->recording->architecture ? config->recording->architecture : host.machine;
	struct error *error = unwinder_new(config->unwinder, architecture, &builder->unwinder);

	if (!error || error->code != ENOTSUP)
		return error;
	builder->cannot_unwind = true;

	struct error *noted = is_vital ? text_vector_note(config->notes, "stacks are left out: %s",
							  error->message)
				       : NULL;

	error_free(error);
	return noted;
}

/* Leaves the builder without an unwinder if there is none for the recording's architecture. */
static ALWAYS_INLINE struct error *prepare_unwinder(struct chain_builder *builder, bool is_vital)
{
	return builder->unwinder || builder->cannot_unwind ? NULL
							   : create_unwinder(builder, is_vital);
}

/* A user address outside all code comes from following something that was no frame pointer. */
static ALWAYS_INLINE struct error *add_caller(struct chain_walk *walk, uint64_t address,
					      enum frame_kind kind, enum stack_cut otherwise)
{
	TRY(find_vma(walk, address));
	if (walk->vma)
		return add_frame(walk, address, kind);
	walk->cut = otherwise;
	return NULL;
}

/* Code without rules may keep anything in the register, so a call to such code must precede. */
static struct error *check_return_address(struct chain_walk *walk, uint64_t address,
					  enum stack_cut otherwise)
{
	bool is_caller = false;

	walk->is_fp_unchecked = false;
	TRY(find_vma(walk, address - 1));
	if (walk->vma)
		TRY(unwind_calls_bare_code_at(walk->builder->unwinder, walk->vma->binary,
					      sampled_vma_offset(walk->vma, address - 1),
					      &is_caller));
	if (!is_caller)
		walk->cut = otherwise;
	return NULL;
}

/* Tells whether the last frame's frame pointer is trusted, and @around it for which addresses. */
static struct error *check_frame_pointer(struct chain_walk *walk, enum trust trust,
					 struct framing_around *around, bool *is_trusted)
{
	const struct frame_key *frame = last_frame(walk);

	TRY(unwind_framing_at(walk->builder->unwinder, frame->binary, frame_code_offset(frame),
			      around));
	if (binary_is_jit(frame->binary) && is_python_trampoline(frame->binary, frame[-1].binary))
		around->framing = FRAMING_OMITTED;
	/* A verdict on a whole binary means that its file is missing, and that may yet be found. */
	walk->is_uncacheable |= around->below == UINT64_MAX;
	walk->is_fp_unchecked = around->lacks_rules;
	*is_trusted = trust == TRUST_IF_KEPT ? around->framing == FRAMING_KEPT
					     : around->framing != FRAMING_OMITTED;
	return NULL;
}

static const struct stack_root *known_root(const struct chain_walk *walk)
{
	const struct program *program = &walk->thread->process->program;
	const struct frame_key *frame = last_frame(walk);

	for (size_t i = 0; frame->binary && i < ARRAY_SIZE(program->roots); i++)
		if (program->roots[i].addresses[0] == walk->last_address &&
		    program->roots[i].binary_serial == frame->binary->serial)
			return &program->roots[i];
	return NULL;
}

/*
 * A cheaper walk ended at @address, and unwinding has shown what lies beyond it. That is a root
 * only if its own binary called it, as in the C library's start: any function may begin a thread.
 */
static void learn_root(struct chain_walk *walk, uint64_t address)
{
	struct program *program = &walk->thread->process->program;
	const struct unwound *unwound = &walk->builder->unwound;
	struct stack_root root = {};

	if (walk->cut || unwound->end != UNWOUND_TO_ROOT)
		return;
	for (size_t length = 2; length <= MIN(ARRAY_SIZE(root.addresses), unwound->count);
	     length++) {
		const uint64_t *addresses = unwound->addresses + unwound->count - length;
		const struct frame_key *frames = last_frame(walk) + 1 - length;

		if (*addresses != address || !frames->binary || frames->binary != frames[1].binary)
			continue;
		root.binary_serial = frames->binary->serial;
		memcpy(root.addresses, addresses, length * sizeof(*addresses));
		memmove(program->roots + 1, program->roots, sizeof(program->roots) - sizeof(root));
		program->roots[0] = root;
		return;
	}
}

/* The frame pointers lead no further. Decides whether that is the end of a whole stack. */
static struct error *end_chain(struct chain_walk *walk, enum stack_cut otherwise)
{
	const struct stack_root *root = known_root(walk);
	struct frame_key *frame = last_frame(walk);
	enum root_kind kind = NO_ROOT;

	walk->cut = NOT_CUT;
	for (size_t i = 1; root && i < ARRAY_SIZE(root->addresses) && root->addresses[i]; i++)
		TRY(add_caller(walk, root->addresses[i], FRAME_RETURN, otherwise));
	if (root)
		return NULL;
	if (frame->binary && frame->kind == FRAME_RETURN)
		TRY(unwind_root_at(walk->builder->unwinder, frame->binary, frame_code_offset(frame),
				   &kind));
	if (kind == ROOT_PLANTED) {
		/* No call precedes it, so it is not the end of the function before. */
		TRY(find_vma(walk, walk->last_address));
		frame->offset += walk->vma && sampled_vma_has(walk->vma, walk->last_address + 1);
	}
	walk->cut = kind == NO_ROOT || kind == ROOT_UNKNOWN ? otherwise : NOT_CUT;
	return NULL;
}

/* Nothing has vouched for these frame pointers, so they may have ended anywhere. */
static struct error *end_unchecked_chain(struct chain_walk *walk)
{
	const struct frame_key *frame = last_frame(walk);
	struct chain_builder *builder = walk->builder;
	enum root_kind kind = ROOT_UNKNOWN;
	bool starts_threads = false;

	if (!frame->binary || (frame->binary->serial == builder->last_root.binary_serial &&
			       frame->offset == builder->last_root.offset))
		return NULL;
	TRY(prepare_unwinder(builder, false));
	if (builder->unwinder)
		TRY(unwind_root_at(builder->unwinder, frame->binary, frame_code_offset(frame),
				   &kind));
	if (kind == NO_ROOT)
		TRY(unwind_starts_threads_at(builder->unwinder, frame->binary,
					     frame_code_offset(frame), &starts_threads));
	if (kind == NO_ROOT && !starts_threads) {
		walk->cut = CUT_NO_FRAME_POINTER;
	} else {
		builder->last_root.binary_serial = frame->binary->serial;
		builder->last_root.offset = frame->offset;
	}
	return NULL;
}

/* @chain begins with the caller of the last frame. */
static struct error *follow_frame_pointers(struct chain_walk *walk, struct cursor chain,
					   enum trust trust)
{
	enum stack_cut cut = cut_under(trust);
	enum frame_kind kind = FRAME_RETURN;
	bool is_trusted = true;

	while (chain.left && is_trusted && !walk->cut) {
		struct framing_around around = { .below = UINT64_MAX, .above = UINT64_MAX };
		uint64_t address = cursor_u64(&chain);

		if (!address || address == CONTEXT_USER_DEFERRED)
			break;
		if (UNLIKELY(address >= PERF_CONTEXT_MAX)) {
			walk->cut = address == PERF_CONTEXT_USER ? read_saved_cut(&chain) : cut;
			kind = FRAME_EXACT;
			continue;
		}
		if (UNLIKELY(walk->is_fp_unchecked))
			TRY(check_return_address(walk, address, cut));
		if (!walk->cut)
			TRY(add_caller(walk, address, kind, cut));
		kind = FRAME_RETURN;
		if (!walk->cut && trust != TRUST_ANY_CODE)
			TRY(check_frame_pointer(walk, trust, &around, &is_trusted));
		if (!walk->cut && is_trusted)
			add_near_callers(walk, &chain, saturating_sub(address, around.below),
					 saturating_add(address, around.above));
	}
	if (walk->record->layout->max_stack == CHAINS_ARE_FINAL)
		return NULL;
	if (is_trusted && !walk->cut && is_at_depth_limit(walk->record))
		cut = CUT_TOO_DEEP;
	if (trust != TRUST_ANY_CODE)
		return end_chain(walk, cut);
	if (cut == CUT_TOO_DEEP || (!walk->cut && walk->user_count == 1))
		walk->cut = cut;
	return walk->cut ? NULL : end_unchecked_chain(walk);
}

static struct error *add_unwound(struct chain_walk *walk)
{
	const struct unwound *unwound = &walk->builder->unwound;

	/* The first frame is there already, unless the sample's chain is of the kernel alone. */
	for (size_t i = walk->user_count; i < unwound->count && !walk->cut; i++) {
		TRY(add_caller(walk, unwound->addresses[i], i ? FRAME_RETURN : FRAME_EXACT,
			       CUT_NO_RULES));

		size_t left = unwound->count - i - 1;
		struct cursor rest =
			cursor_over(unwound->addresses + i + 1, left * sizeof(uint64_t), false);

		add_near_callers(walk, &rest, 0, UINT64_MAX);
		i += left - rest.left / sizeof(uint64_t);
	}
	return NULL;
}

static struct unwind_request request_for(struct chain_walk *walk, const struct record *record)
{
	return (struct unwind_request){ .record = record,
					.find = find_code,
					.context = walk,
					.has_chain = walk->has_user_chain };
}

/*
 * Unwinds as far as the request goes, and takes the rest from the kernel's chain if it joins that.
 */
static struct error *unwind_and_join(struct chain_walk *walk, const struct unwind_request *request,
				     struct cursor rest, enum trust trust)
{
	struct unwound *unwound = &walk->builder->unwound;

	walk->is_uncacheable = true;
	TRY(unwind_sample(walk->builder->unwinder, request, unwound));
	TRY(add_unwound(walk));
	if (walk->cut || !walk->user_count || unwound->end == UNWOUND_TO_ROOT)
		return NULL;
	if (unwound->end == UNWOUND_TO_RECORD) {
		cursor_take_array(&rest, unwound->callers_passed, sizeof(uint64_t));
		walk->is_fp_unchecked = unwound->is_record_unchecked;
		return follow_frame_pointers(walk, rest, trust);
	}
	if (unwound->cut)
		walk->cut = unwound->cut;
	else if (unwound->end == UNWOUND_TO_LIMIT)
		walk->cut = CUT_AT_LIMIT;
	else
		walk->cut =
			unwound->end == UNWOUND_TO_END_OF_COPY ? cut_under(trust) : CUT_NO_RULES;
	return NULL;
}

static struct error *find_leaf_rule(struct chain_walk *walk, struct leaf_rule *rule)
{
	const struct frame_key *frame = last_frame(walk);

	rule->kind = LEAF_NEEDS_UNWINDING;
	if (!frame->binary)
		return NULL;
	return unwind_leaf_rule_at(walk->builder->unwinder, frame->binary, frame_code_offset(frame),
				   rule);
}

/*
 * This is the usual case in code with frame pointers, and needs no unwinding: either the leaf has
 * set its own, or it has its return address at a known place and its caller has set one.
 */
static struct error *add_by_leaf_rule(struct chain_walk *walk, struct cursor rest)
{
	struct cursor stack = walk->record->sample.stack;
	struct leaf_rule rule;

	TRY(find_leaf_rule(walk, &rule));

	bool has_record = rule.kind == LEAF_HAS_RECORD;

	if (rule.kind == LEAF_RETURNS_BY_STACK) {
		stack.left = MIN(stack.left, TOP_OF_STACK_BYTES);
		cursor_take(&stack, rule.return_offset);
		walk->return_slot = rule.return_offset / sizeof(uint64_t) + 1;
		walk->is_uncacheable |= rule.return_offset % sizeof(uint64_t) != 0;
		TRY(add_caller(walk, cursor_u64(&stack), FRAME_RETURN, CUT_NOT_COPIED));
		if (walk->cut)
			return NULL;
		TRY(unwind_has_record_at(walk->builder->unwinder, last_frame(walk)->binary,
					 frame_code_offset(last_frame(walk)), &has_record));
	}
	if (has_record && !stack.overrun)
		return follow_frame_pointers(walk, rest, TRUST_IF_KEPT);
	walk->cut = CUT_NOT_COPIED;
	return NULL;
}

/* Unwinds within the top of the stack, and only until a frame pointer can take over. */
static struct error *add_from_top(struct chain_walk *walk, struct cursor rest, bool is_trial)
{
	struct chain_walk start = *walk;
	struct record top = *walk->record;
	struct unwind_request request = request_for(walk, &top);

	top.sample.has_whole_stack &= top.sample.stack.left <= TOP_OF_STACK_BYTES;
	top.sample.is_copy_short &= top.sample.stack.left <= TOP_OF_STACK_BYTES;
	top.sample.stack.left = MIN(top.sample.stack.left, TOP_OF_STACK_BYTES);
	request.stops_at_record = true;
	request.is_trial = is_trial;
	TRY(unwind_and_join(walk, &request, rest, TRUST_IF_KEPT));
	if (walk->cut != CUT_NOT_COPIED || walk->builder->unwound.end != UNWOUND_TO_RECORD ||
	    walk->count - start.count > MAX_FRAMES_AT_TOP)
		return NULL;

	/* A wrapper in the C library may lie between two functions that keep frame pointers. */
	*walk = start;
	request.stops_at_record = false;
	return unwind_and_join(walk, &request, rest, TRUST_IF_KEPT);
}

/* The stack is cut for what its copy lacks. Only in one case would a larger copy help. */
static void explain_end_of_copy(struct chain_walk *walk)
{
	const struct sample_record *sample = &walk->record->sample;
	const struct unwound *unwound = &walk->builder->unwound;

	if (unwound->missed_depth == -sizeof(uint64_t)) {
		walk->cut = CUT_IN_RED_ZONE;
	} else if (unwound->missed_depth >= RECORD_MAX_SIZE || sample->has_whole_stack ||
		   sample->stack.left >= NEARLY_LARGEST_COPY) {
		walk->cut = CUT_OUT_OF_REACH;
	} else if (sample->is_copy_short) {
		walk->cut = CUT_ABSENT_PAGE;
		walk->builder->outcome.absent_page = unwound->stack_start + sample->stack.left;
	}
}

/* A copy that an absent page stopped may be as small, but its remedy is another. */
static bool holds_only_top(const struct sample_record *sample)
{
	return sample->stack.left <= TOP_OF_STACK_BYTES &&
	       !(sample->asked_for_copy && sample->is_copy_short);
}

/* Tries the cheapest means first. Each that ends in a cut is taken back, unless it is the last. */
static struct error *add_from_copy(struct chain_walk *walk, struct cursor rest)
{
	const struct sample_record *sample = &walk->record->sample;
	struct program *program = &walk->thread->process->program;
	struct chain_outcome *outcome = &walk->builder->outcome;
	bool has_only_top = holds_only_top(sample);
	/* A runtime's frames find their places by where the native ones lie on the stack. */
	bool must_unwind = !walk->has_user_chain || (walk->has_runtime_frames && !has_only_top);
	struct chain_walk start = *walk;
	uint64_t end_by_pointers = 0, end_at_top = 0;

	if (!must_unwind && !walk->has_runtime_frames &&
	    sample->register_abi == PERF_SAMPLE_REGS_ABI_64) {
		TRY(add_by_leaf_rule(walk, rest));
		if (!walk->cut)
			return NULL;
		if (last_frame(walk)->kind == FRAME_RETURN)
			end_by_pointers = walk->last_address;
		*walk = start;
	}
	if (!must_unwind && !has_only_top && program->samples_until_try) {
		program->samples_until_try--;
	} else if (!must_unwind) {
		TRY(add_from_top(walk, rest, !has_only_top));
		outcome->needs_copy = walk->cut;
		if (!walk->cut || (has_only_top && walk->builder->config.chooses_stacks))
			return NULL;
		program->samples_until_try = SAMPLES_BETWEEN_TRIES;
		end_at_top = walk->last_address;
		*walk = start;
	}

	struct unwind_request request = request_for(walk, walk->record);

	TRY(unwind_and_join(walk, &request, rest, TRUST_UNLESS_OMITTED));
	if (walk->cut == CUT_COPY_ENDED)
		explain_end_of_copy(walk);
	if (end_at_top)
		learn_root(walk, end_at_top);
	if (end_at_top && end_by_pointers != end_at_top)
		learn_root(walk, end_by_pointers);
	outcome->needs_copy =
		(walk->has_user_chain || walk->has_runtime_frames) && walk->cut != CUT_TOO_DEEP;
	return NULL;
}

static struct error *step_runtime(void *context, struct unwind_frame *frame,
				  struct unwound *unwound, enum step_result *result)
{
	struct chain_walk *walk = context;
	struct runtime_step step = { .record = walk->record,
				     .process = walk->thread->process,
				     .frame = frame,
				     .unwound = unwound,
				     .stepped = &walk->builder->stepped };

	return runtimes_step(&step, result);
}

/* The names of such a runtime's frames are in the frames, so the kernel's chain is of no use. */
static struct error *add_with_runtime(struct chain_walk *walk)
{
	struct unwind_request request = request_for(walk, walk->record);
	bool has_only_top = holds_only_top(&walk->record->sample);

	request.has_chain = false;
	request.step_runtime = step_runtime;
	TRY(unwind_and_join(walk, &request, (struct cursor){},
			    has_only_top ? TRUST_IF_KEPT : TRUST_UNLESS_OMITTED));
	if (walk->cut == CUT_COPY_ENDED)
		explain_end_of_copy(walk);
	walk->builder->outcome.needs_copy = true;
	return NULL;
}

/* With no copy of the stack, a link register may still tell a leaf's caller. */
static struct error *add_from_leaf(struct chain_walk *walk, struct cursor rest, enum trust trust)
{
	struct unwind_request request = request_for(walk, walk->record);
	struct unwound *unwound = &walk->builder->unwound;
	struct cursor ahead = rest;
	struct framing_around around;
	bool is_trusted = true;

	request.pc = walk->last_address;
	request.first_caller = cursor_u64(&ahead);
	walk->is_uncacheable |= walk->record->sample.registers.left != 0;
	TRY(unwind_leaf(walk->builder->unwinder, &request, unwound));
	TRY(add_unwound(walk));
	if (walk->cut || unwound->end == UNWOUND_TO_ROOT)
		return NULL;
	if (trust != TRUST_ANY_CODE && unwound->end != UNWOUND_TO_RECORD)
		is_trusted = false;
	else if (trust != TRUST_ANY_CODE && unwound->count > 1)
		TRY(check_frame_pointer(walk, trust, &around, &is_trusted));
	return is_trusted ? follow_frame_pointers(walk, rest, trust)
			  : end_chain(walk, cut_under(trust));
}

static struct error *find_callers(struct chain_walk *walk, struct cursor rest)
{
	struct chain_builder *builder = walk->builder;
	bool chooses = builder->config.chooses_stacks;
	bool has_registers = walk->record->sample.registers.left;
	bool has_copy = has_registers && walk->record->layout->sample_type & PERF_SAMPLE_STACK_USER;

	if (has_copy || (walk->has_user_chain && (chooses || has_registers)))
		TRY(prepare_unwinder(builder, has_copy && !walk->has_user_chain));
	if (has_copy && builder->unwinder) {
		enter_mode(walk, PERF_RECORD_MISC_USER);
		return process_is_stepped(walk->thread->process) ? add_with_runtime(walk)
								 : add_from_copy(walk, rest);
	}
	if (!walk->has_user_chain) {
		walk->cut = is_at_depth_limit(walk->record) ? CUT_TOO_DEEP : NOT_CUT;
		return NULL;
	}
	if (!builder->unwinder || !(chooses || has_registers))
		return follow_frame_pointers(walk, rest, TRUST_ANY_CODE);
	TRY(add_from_leaf(walk, rest, chooses ? TRUST_IF_KEPT : TRUST_ANY_CODE));
	builder->outcome.needs_copy = walk->cut;
	return NULL;
}

/* The stack is cut at its last frame. That may be no fault, or one that no copy would mend. */
static struct error *review_cut(struct chain_walk *walk)
{
	struct chain_builder *builder = walk->builder;
	const struct frame_key *frame = last_frame(walk);
	bool is_dead_end = false, calls_main = false;

	walk->is_uncacheable |= builder->outcome.needs_copy;
	if (builder->outcome.needs_copy)
		TRY(unwind_dead_end_at(builder->unwinder, frame->binary, frame_code_offset(frame),
				       &is_dead_end));
	if (is_dead_end) {
		walk->cut = CUT_NO_RULES;
		builder->outcome.needs_copy = false;
	}
	if (frame->kind != FRAME_RETURN || walk->record->layout->max_stack == CHAINS_ARE_FINAL)
		return NULL;
	TRY(prepare_unwinder(builder, false));
	if (builder->unwinder)
		TRY(unwind_calls_main_at(builder->unwinder, frame->binary, frame_code_offset(frame),
					 &calls_main));
	/* A stack that lacks only the C library's own start is whole. */
	if (calls_main)
		walk->cut = NOT_CUT;
	return NULL;
}

struct error *add_user_callers(struct chain_walk *walk, struct cursor rest)
{
	TRY(find_callers(walk, rest));
	return walk->cut && last_frame(walk)->binary ? review_cut(walk) : NULL;
}
